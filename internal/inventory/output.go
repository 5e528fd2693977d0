package inventory

import "github.com/airlift/airlift/internal/layout"

// The names of the rewritten files in the output folder, and in a bundle.
const (
	ManifestsDir  = layout.ManifestsDir
	StaticPodsDir = layout.StaticPodsDir
	KubeadmFile   = layout.KubeadmFile
)

// Kind says which program takes a rewritten file.
type Kind int

// The kinds of file.
const (
	// Manifest is applied with kubectl.
	Manifest Kind = iota
	// StaticPod is run by kubelet.
	StaticPod
	// KubeadmConfig is given to `kubeadm init`.
	KubeadmConfig
)

// Output is one file of the output folder.
type Output struct {
	Kind Kind
	// Path is manifests/NAME, static-pods/NAME or kubeadm.yaml.
	Path string
	// Data is UTF-8. It starts with a byte order mark if the input did.
	Data []byte
	// CRDs must be established before the file is applied. Calico's operator creates its own only
	// once it runs, so they may not exist yet when the wait begins.
	CRDs []string
	// OwnCRDs is set if some of those come from this very file, which then needs applying twice.
	OwnCRDs bool
	// Namespace is set if the file needs `kubectl -n`.
	Namespace string
}

func (in *input) kind() Kind {
	if in.Static {
		return StaticPod
	}
	return Manifest
}

func (in *input) path() string {
	if in.Static {
		return StaticPodsDir + "/" + in.Name
	}
	return ManifestsDir + "/" + in.Name
}
