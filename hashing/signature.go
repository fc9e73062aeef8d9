package hashing

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// The ways in which Verify fails.
var (
	// ErrUnknownSigner means that none of the given keys made the signature.
	ErrUnknownSigner = errors.New("signed by another key")
	// ErrBadSignature means that the signature is damaged, forged or expired.
	ErrBadSignature = errors.New("bad signature")
	// ErrRevoked means that the signature is sound but its key is revoked.
	ErrRevoked = errors.New("signed by a revoked key")
)

// Signed is a signature that verified.
type Signed struct {
	Key Key
	At  time.Time
	// Signature is in binary form, the only one that clients read.
	Signature []byte
}

// Verify checks a detached signature, binary or armored, of exactly these bytes.
// An expired key is accepted, as both clients accept it and genuine releases
// need it. A key is refused if any copy of it among keys is revoked.
func Verify(signed, signature []byte, keys []Key) (Signed, error) {
	if block, err := armor.Decode(bytes.NewReader(signature)); err == nil {
		if signature, err = io.ReadAll(block.Body); err != nil {
			return Signed{}, fmt.Errorf("%w: %w", ErrBadSignature, err)
		}
	}
	first, err := packet.NewReader(bytes.NewReader(signature)).Next()
	claimed, ok := first.(*packet.Signature)
	if err != nil || !ok || claimed.IssuerKeyId == nil {
		return Signed{}, fmt.Errorf("%w: not an OpenPGP signature", ErrBadSignature)
	}
	var good *Signed
	failure := fmt.Errorf("%w (key ID %016X)", ErrUnknownSigner, *claimed.IssuerKeyId)
	tried := map[*openpgp.Entity]bool{}
	for _, key := range keys {
		if tried[key.entity] {
			continue
		}
		tried[key.entity] = true
		sig, _, err := openpgp.VerifyDetachedSignature(openpgp.EntityList{key.entity}, bytes.NewReader(signed), bytes.NewReader(signature), nil)
		switch {
		case errors.Is(err, pgperrors.ErrUnknownIssuer):
		case errors.Is(err, pgperrors.ErrKeyRevoked):
			return Signed{}, fmt.Errorf("%w (%s)", ErrRevoked, key.Fingerprint)
		// go-crypto reports expiry only after the cryptography has passed. It
		// also calls a signature expired when it dates from after this
		// machine's clock, which says nothing against the release.
		case err != nil && !errors.Is(err, pgperrors.ErrKeyExpired) && !errors.Is(err, pgperrors.ErrSignatureExpired):
			failure = fmt.Errorf("%w: key %s did not sign these bytes: %w", ErrBadSignature, key.Fingerprint, err)
		case sig.CreationTime.Before(time.Now()) && sig.SigExpired(time.Now()):
			failure = fmt.Errorf("%w: the signature itself has expired", ErrBadSignature)
		case good == nil:
			good = &Signed{Key: key, At: sig.CreationTime.UTC(), Signature: signature}
		}
	}
	if good == nil {
		return Signed{}, failure
	}
	// A revoked copy need not hold the subkey that signed.
	for _, key := range keys {
		if key.Fingerprint == good.Key.Fingerprint && key.entity.Revoked(time.Now()) {
			return Signed{}, fmt.Errorf("%w (%s)", ErrRevoked, key.Fingerprint)
		}
	}
	return *good, nil
}
