package bundle

import (
	"archive/tar"
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"io"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
	"github.com/mirrorform/mirrorform/internal/report"
)

const bufferSize = 1 << 20

// writer writes the tar. The whole is hashed and written out on a goroutine of
// its own, beside the reading and hashing of each zip. After a failure it takes
// everything and writes nothing, and end reports the failure.
type writer struct {
	tar    *tar.Writer
	buffer *bufio.Writer
	pipe   *io.PipeWriter
	seal   seal
	err    error

	// These are set once done is closed.
	done   chan struct{}
	digest hashing.Digest
	size   int64
	outErr error
}

func newWriter(out io.Writer) *writer {
	from, to := io.Pipe()
	w := &writer{pipe: to, buffer: bufio.NewWriterSize(to, bufferSize), seal: newSeal(), done: make(chan struct{})}
	w.tar = tar.NewWriter(w.buffer)
	go func() {
		defer close(w.done)
		sum := sha256.New()
		w.size, w.outErr = io.CopyBuffer(io.MultiWriter(sum, out), from, make([]byte, bufferSize))
		w.digest = digestOf(sum)
		from.CloseWithError(w.outErr)
	}()
	data, _ := json.Marshal(head{Format: Format}) // a number always encodes
	w.file(headName, append(data, '\n'))
	return w
}

// begin starts an entry, and reports whether the seal covers its bytes.
func (w *writer) begin(name string, size int64) bool {
	if w.err == nil {
		w.err = w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: entryTime})
	}
	return w.seal.entry(name, size)
}

func (w *writer) Write(p []byte) (int, error) {
	if w.err == nil {
		_, w.err = w.tar.Write(p)
	}
	return len(p), nil
}

func (w *writer) file(name string, data []byte) {
	if w.begin(name, int64(len(data))) {
		w.seal.Write(data)
	}
	_, _ = w.Write(data) // kept in w.err
}

func (w *writer) files(files []mirror.File) {
	for _, f := range files {
		w.file(f.Key, f.Render())
	}
}

// archive copies a zip, and checks it as it passes.
func (w *writer) archive(name string, body io.Reader, want mirror.Package) error {
	w.begin(name, want.Size)
	digest, size, err := hashing.SumReader(io.TeeReader(io.LimitReader(body, want.Size), w))
	if err != nil {
		return err
	}
	return checkArchive(digest, size, want)
}

func checkArchive(digest hashing.Digest, size int64, want mirror.Package) error {
	switch {
	case size != want.Size:
		return report.Errorf(report.Alarm, "", "its zip has %d bytes, not the recorded %d", size, want.Size)
	case digest != want.SHA256:
		return report.Errorf(report.Alarm, "", "wrong bytes: their SHA-256 is %s, not the recorded %s", digest, want.SHA256)
	}
	return nil
}

// abandon stops the writing, so that what has been written is no bundle.
func (w *writer) abandon(why error) { w.err = cmp.Or(w.err, why) }

// end seals the bundle and waits until it is all written.
func (w *writer) end() error {
	w.file(sealName, []byte(w.seal.text()))
	if w.err == nil {
		w.err = cmp.Or(w.tar.Close(), w.buffer.Flush())
	}
	w.pipe.CloseWithError(w.err)
	<-w.done
	return cmp.Or(w.err, w.outErr)
}

// stopped reports whether the output has failed, so that reading on is waste.
// Unlike the other methods it may be called from any goroutine.
func (w *writer) stopped() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}
