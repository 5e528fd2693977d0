// Package pipeline runs airlift's stages in order: manifests, mirror, rewrite, verify.
package pipeline
