package filelock

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestOnlyOneHoldsTheLock(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "busy")
	var inside atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 3 {
				release, err := Acquire(t.Context(), path, func() {})
				if err != nil {
					t.Error(err)
					return
				}
				if inside.Add(1) > 1 {
					t.Error("two hold the lock")
				}
				time.Sleep(time.Millisecond)
				inside.Add(-1)
				release()
			}
		})
	}
	group.Wait()
}

func TestAWaitIsAnnouncedAndCanBeInterrupted(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	release, err := Acquire(t.Context(), filepath.Join(dir, "busy"), func() { t.Error("the first run waited") })
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Acquire(ctx, filepath.Join(dir, "busy"), cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("the second run got %v", err)
	}
	release()
	if _, err := os.Stat(dir); err == nil {
		t.Error("the empty folder stayed")
	}
}
