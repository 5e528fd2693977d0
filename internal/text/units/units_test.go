package units

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{
		"4G": 4e9, "4GB": 4e9, "4GiB": 4 << 30, "1.5 mb": 1.5e6, "512Ki": 512 << 10, "100": 100, "0": 0, "-1M": 0, "4X": 0, "": 0, "1,5M": 0,
	} {
		if got, err := Parse(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("Parse(%q) = %d, %v", text, got, err)
		}
	}
}

func TestSize(t *testing.T) {
	for size, want := range map[int64]string{999: "999 B", 1000: "1.0 kB", 999_999: "1.0 MB", 5e9: "5.0 GB"} {
		if got := Size(size); got != want {
			t.Errorf("Size(%d) = %s", size, got)
		}
	}
}
