package hashing

import (
	"cmp"
	"errors"
	"io"
)

const (
	// pipelineFrom is the size from which an entry is worth a second core.
	pipelineFrom  = 32 << 20
	pipelineDepth = 4
)

// copyPipelined is io.Copy with the reading and the writing on two goroutines.
// Inflating and hashing cost about the same, and neither can be split, so this
// is how one large file uses two cores.
func copyPipelined(w io.Writer, r io.Reader) error {
	free, full := make(chan []byte, pipelineDepth), make(chan []byte, pipelineDepth)
	for range pipelineDepth {
		buffer := buffers.Get().(*[bufferSize]byte)
		defer buffers.Put(buffer)
		free <- buffer[:]
	}
	var readErr, writeErr error
	go func() {
		defer close(full)
		for buffer := range free {
			n := 0
			for n < bufferSize && readErr == nil {
				var more int
				more, readErr = r.Read(buffer[n:bufferSize])
				n += more
			}
			if full <- buffer[:n]; readErr != nil {
				return
			}
		}
	}()
	for chunk := range full {
		if writeErr != nil {
			continue
		}
		if _, writeErr = w.Write(chunk); writeErr == nil {
			free <- chunk
		} else {
			close(free)
		}
	}
	if errors.Is(readErr, io.EOF) {
		readErr = nil
	}
	return cmp.Or(writeErr, readErr)
}
