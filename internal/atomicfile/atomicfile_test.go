package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSweepRemovesOnlyWhatWasStagedForTheFile(t *testing.T) {
	for _, name := range []string{"config.json", strings.Repeat("n", 255)} {
		dir := t.TempDir()
		path := filepath.Join(dir, name)
		for _, file := range []string{path, filepath.Join(dir, ".config.json.mine.tmp")} {
			if err := Write(file, []byte("old"), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Stage(path, []byte("password"), 0o600); err != nil {
			t.Fatal(err)
		}
		Sweep(path)
		entries, _ := os.ReadDir(dir)
		if data, _ := os.ReadFile(path); len(entries) != 2 || string(data) != "old" {
			t.Errorf("the folder has %v, and the file %q", entries, data)
		}
	}
}
