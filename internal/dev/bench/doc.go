// Package bench measures the built program's speed and memory, beside other copiers. `make bench`
// runs it, and docs/performance.md has the method and the figures.
package bench
