package mirror

import (
	"io"
	"os"
	"sync/atomic"

	"github.com/airlift/airlift/internal/lock"
)

const spoolLimit = 2 << 30

// spool keeps blobs on disk while their upload is retried, so that a flaky mirror doesn't cost the
// source's link a download each time. A blob that doesn't fit is streamed again.
type spool struct {
	dir  string
	used atomic.Int64
}

// held is one blob's place in the spool. It takes no room until it is opened.
type held struct {
	spool  *spool
	size   int64
	file   *os.File
	filled int64
	off    bool
}

func (s *spool) hold(blob lock.Blob) *held { return &held{spool: s, size: blob.Size} }

// open reads from the spool if it has the whole blob, and else from the source, keeping a copy.
func (h *held) open(source func() (io.ReadCloser, error)) (io.ReadCloser, error) {
	if h.file == nil && !h.off {
		h.reserve()
	}
	if h.off {
		return source()
	}
	if h.filled < h.size {
		body, err := source()
		if err != nil {
			return nil, err
		}
		defer body.Close()
		to := &recordingWriter{Writer: io.NewOffsetWriter(h.file, 0)}
		h.filled, err = io.Copy(to, body)
		if to.err != nil { // The disk is full.
			h.release()
			h.off = true
			return source()
		}
		if err != nil {
			return nil, err
		}
	}
	return io.NopCloser(io.NewSectionReader(h.file, 0, h.size)), nil
}

func (h *held) reserve() {
	var err error
	if h.spool.used.Add(h.size) <= spoolLimit {
		h.file, err = os.CreateTemp(h.spool.dir, "airlift-*")
	}
	h.off = h.file == nil || err != nil
	if h.off {
		h.spool.used.Add(-h.size)
		return
	}
	_ = os.Remove(h.file.Name()) // Where an open file can go nameless, even kill -9 leaves nothing.
}

func (h *held) release() {
	if h.file != nil {
		_ = h.file.Close()
		_ = os.Remove(h.file.Name())
		h.spool.used.Add(-h.size)
		h.file = nil
	}
}

type recordingWriter struct {
	io.Writer
	err error
}

func (w *recordingWriter) Write(p []byte) (n int, err error) {
	n, w.err = w.Writer.Write(p)
	return n, w.err
}
