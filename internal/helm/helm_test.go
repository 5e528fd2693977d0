package helm

import (
	"slices"
	"testing"
)

func TestDefaultReleaseName(t *testing.T) {
	for source, want := range map[string]string{
		"charts/My_App":                     "my-app",
		"cert-manager-v1.19.1.tgz":          "cert-manager",
		"oci://r.example/charts/shop:1.0.0": "shop",
		"charts/___":                        "chart",
	} {
		if got := DefaultReleaseName(source); got != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestUsersTextStaysTextInArguments(t *testing.T) {
	got := templateArguments(Chart{Path: "-chart", ReleaseName: "a", Values: []string{`a,"b".yaml`}, Set: []string{"--x=y"}})
	want := []string{"template", "--include-crds", "--namespace=default", `--values="a,""b"".yaml"`, "--set=--x=y", "--", "a", "-chart"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMessageHidesSetValues(t *testing.T) {
	got := message("Error: bad value\n  hunter22 for on\nUse --debug flag to see more", []string{"a=on,password=hunter22"})
	if want := "bad value *** for on"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
