package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"

	"github.com/mirrorform/mirrorform/hashing"
	"github.com/mirrorform/mirrorform/internal/mirror"
)

// ErrMismatch ends a Checked reader whose bytes are wrong.
var ErrMismatch = errors.New("the bytes do not match their size and checksum")

// Checked reads content, and fails with ErrMismatch in place of its last bytes
// if it is wrong, so that a server never receives a wrong body whole.
func Checked(ctx context.Context, content mirror.Content) io.Reader {
	return &checker{ctx.Err, content.Reader(), sha256.New(), content.Size, content.Digest}
}

type checker struct {
	cancelled func() error
	data      io.Reader
	sum       hash.Hash
	left      int64
	want      hashing.Digest
}

func (c *checker) Read(p []byte) (int, error) {
	if err := c.cancelled(); err != nil {
		return 0, err
	}
	n, err := c.data.Read(p)
	c.sum.Write(p[:n])
	c.left -= int64(n)
	if (c.left == 0 || errors.Is(err, io.EOF)) && (c.left != 0 || hashing.Digest(c.sum.Sum(nil)) != c.want) {
		return 0, ErrMismatch
	}
	return n, err
}

// Check reads content through, feeding the checksum that its store understands
// to also, and fails if it does not match its size and digest.
func (o Op) Check(ctx context.Context, content mirror.Content, also io.Writer) error {
	_, err := Copy(also, Checked(ctx, content))
	switch {
	case errors.Is(err, ErrMismatch):
		return o.Mismatch()
	case err != nil:
		return o.Wrap(err)
	}
	return nil
}
