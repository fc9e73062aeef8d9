package hashing

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
)

// Fingerprint is the full fingerprint of a primary key, in upper-case hex.
type Fingerprint string

// ParseFingerprint accepts 40 or 64 hex digits in either case, with the spaces
// that gpg prints or a leading 0x. Shorter key IDs can be forged.
func ParseFingerprint(s string) (Fingerprint, error) {
	digits := strings.TrimPrefix(strings.ToUpper(strings.Join(strings.Fields(s), "")), "0X")
	if raw, err := hex.DecodeString(digits); err != nil || (len(raw) != 20 && len(raw) != 32) {
		return "", fmt.Errorf("%.80q is not a full key fingerprint: want the 40 hex digits that `gpg --show-keys` prints", s)
	}
	return Fingerprint(digits), nil
}

// Key is one copy of an OpenPGP public key. Copies of one key may differ in
// expiry, subkeys and revocations.
type Key struct {
	Fingerprint Fingerprint
	// Name is the key's primary user ID. It is outside text.
	Name string
	// Armor is the armored block that held the key.
	Armor  string
	entity *openpgp.Entity
}

// HasRevocation reports whether this copy revokes any part of the key. It is
// far cheaper than Verify, which tells whether that concerns a signature.
func (k Key) HasRevocation() bool {
	revoked := len(k.entity.Revocations) > 0 || slices.ContainsFunc(k.entity.Subkeys, func(s openpgp.Subkey) bool { return len(s.Revocations) > 0 })
	for _, identity := range k.entity.Identities {
		revoked = revoked || len(identity.Revocations) > 0
	}
	return revoked
}

var armorBlock = regexp.MustCompile(`(?s)-----BEGIN PGP [A-Z ]+-----.*?-----END PGP [A-Z ]+-----`)

// parsedKeys caches ParseKeys: parsing checks every self-signature, and a
// registry sends the same key with each package.
var parsedKeys sync.Map

// ParseKeys reads every key of a key file: any number of armored blocks, or
// one binary export. Private keys are refused, so that none reaches a mirror.
func ParseKeys(data []byte) ([]Key, error) {
	if len(data) > MaxEvidenceSize {
		return nil, errors.New("the key is larger than the limit of 1 MiB")
	}
	parse, _ := parsedKeys.LoadOrStore(Sum(data), sync.OnceValues(func() ([]Key, error) { return parseKeys(data) }))
	keys, err := parse.(func() ([]Key, error))()
	return slices.Clone(keys), err
}

func parseKeys(data []byte) ([]Key, error) {
	blocks := armorBlock.FindAll(data, -1)
	// The block that is cut short could be the one with the revocation.
	if bytes.Count(data, []byte("-----BEGIN PGP ")) != len(blocks) {
		return nil, errors.New("not an OpenPGP public key: a block is cut short before its END line")
	}
	if blocks == nil {
		blocks = [][]byte{armored(data)}
	}
	var keys []Key
	for _, block := range blocks {
		entities, err := openpgp.ReadArmoredKeyRing(bytes.NewReader(block))
		if err != nil {
			return nil, fmt.Errorf("not an OpenPGP public key: %w", err)
		}
		for _, entity := range entities {
			if entity.PrivateKey != nil || slices.ContainsFunc(entity.Subkeys, func(s openpgp.Subkey) bool { return s.PrivateKey != nil }) {
				return nil, errors.New("this is a private key; export the public one with `gpg --armor --export`")
			}
			key := Key{Fingerprint: Fingerprint(fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)), Armor: strings.ToValidUTF8(string(block), "?") + "\n", entity: entity}
			if identity := entity.PrimaryIdentity(); identity != nil {
				key.Name = identity.Name
			}
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errors.New("not an OpenPGP public key: it holds no key")
	}
	return keys, nil
}

func armored(binary []byte) []byte {
	var text bytes.Buffer
	w, _ := armor.Encode(&text, openpgp.PublicKeyType, nil) // writes to a buffer cannot fail
	_, _ = io.Copy(w, bytes.NewReader(binary))
	_ = w.Close()
	return text.Bytes()
}

// Pins are the only signers that a user accepts. The zero Pins pins nothing.
type Pins struct {
	// Keys come from key files.
	Keys []Key
	// Fingerprints pin keys whose material has to be found elsewhere.
	Fingerprints []Fingerprint
}

// IsZero reports whether nothing is pinned.
func (p Pins) IsZero() bool { return len(p.Keys) == 0 && len(p.Fingerprints) == 0 }

// Allows reports whether the key with this fingerprint is pinned.
func (p Pins) Allows(f Fingerprint) bool {
	return slices.Contains(p.Fingerprints, f) || slices.ContainsFunc(p.Keys, func(k Key) bool { return k.Fingerprint == f })
}
