// Package hashing computes and checks what identifies a provider package: the
// h1: and zh: hashes, SHA256SUMS files and their OpenPGP signatures.
package hashing

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
)

// Hash is a package hash with its scheme, as in lock files: "h1:…" or "zh:…".
// Hashes that come from outside may have other schemes.
type Hash string

// IsH1 reports whether h is a well-formed h1: hash.
func (h Hash) IsH1() bool {
	text, ok := strings.CutPrefix(string(h), "h1:")
	raw, err := base64.StdEncoding.DecodeString(text)
	return ok && err == nil && len(raw) == sha256.Size
}

// Digest returns the SHA-256 of a zh: hash.
func (h Hash) Digest() (Digest, bool) {
	text, ok := strings.CutPrefix(string(h), "zh:")
	if !ok {
		return Digest{}, false
	}
	d, err := ParseDigest(text)
	return d, err == nil
}

// Digest is a SHA-256 value. The zero Digest means "not known".
type Digest [sha256.Size]byte

// Sum returns the SHA-256 of data.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

// SumReader returns the SHA-256 and the length of all that r holds.
func SumReader(r io.Reader) (Digest, int64, error) {
	h := sha256.New()
	n, err := copyPooled(h, r)
	return Digest(h.Sum(nil)), n, err
}

// ParseDigest parses 64 hex digits in either case.
func ParseDigest(s string) (Digest, error) {
	raw, err := hex.DecodeString(s)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%.80q is not a SHA-256: want 64 hex digits", s)
	}
	return Digest(raw), nil
}

// IsZero reports whether the digest is not known.
func (d Digest) IsZero() bool { return d == Digest{} }

// String is the digest in lower-case hex.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// ZH is the digest as the zh: hash of a zip.
func (d Digest) ZH() Hash { return Hash("zh:" + d.String()) }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}
