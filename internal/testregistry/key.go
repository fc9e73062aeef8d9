package testregistry

import (
	"bytes"
	"crypto"
	"fmt"
	"sync"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// DefaultSignedAt dates a release that names no time. It lies within the life of every [Key].
var DefaultSignedAt = time.Date(2020, 6, 1, 12, 0, 0, 0, time.UTC)

var (
	keyCreated = time.Date(2015, 1, 1, 0, 0, 0, 0, time.UTC)
	keyEnded   = time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC)
)

// Key is a publisher's OpenPGP key. It exists in memory only.
type Key struct {
	// Fingerprint is in upper-case hex.
	Fingerprint string
	// Armor is the public key.
	Armor string

	entity *openpgp.Entity
}

// DefaultKey signs every release that names no key, in all registries of this process.
func DefaultKey() *Key { return defaultKey() }

var defaultKey = sync.OnceValue(func() *Key { return NewKey("Test Publisher") })

// NewKey makes an Ed25519 key, which takes no time. Name is its user ID.
func NewKey(name string) *Key {
	return generateKey(name, packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
}

// NewRSAKey makes a key of the kind that the public registries' publishers use.
func NewRSAKey(name string, bits int) *Key {
	return generateKey(name, packet.Config{Algorithm: packet.PubKeyAlgoRSA, RSABits: bits})
}

func generateKey(name string, config packet.Config) *Key {
	config.Time = func() time.Time { return keyCreated }
	return keyOf(must(openpgp.NewEntity(name, "", "", &config)))
}

func keyOf(entity *openpgp.Entity) *Key {
	var text bytes.Buffer
	w := must(armor.Encode(&text, openpgp.PublicKeyType, nil))
	check(entity.Serialize(w))
	check(w.Close())
	return &Key{Fingerprint: fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint), Armor: text.String() + "\n", entity: entity}
}

// ID is the long key ID, in upper-case hex.
func (k *Key) ID() string { return k.entity.PrimaryKey.KeyIdString() }

// Expired returns a copy of the key that expired in 2021.
func (k *Key) Expired() *Key {
	entity := k.clone()
	for _, identity := range entity.Identities {
		identity.SelfSignature.KeyLifetimeSecs = new(uint32(keyEnded.Sub(keyCreated).Seconds()))
		check(identity.SelfSignature.SignUserId(identity.Name, entity.PrimaryKey, entity.PrivateKey, nil))
	}
	return keyOf(entity)
}

// Revoked returns a copy of the key that was revoked as compromised in 2021.
func (k *Key) Revoked() *Key {
	entity := k.clone()
	check(entity.RevokeKey(packet.KeyCompromised, "", &packet.Config{Time: func() time.Time { return keyEnded }}))
	return keyOf(entity)
}

func (k *Key) clone() *openpgp.Entity {
	var private bytes.Buffer
	check(k.entity.SerializePrivateWithoutSigning(&private, nil))
	return must(openpgp.ReadEntity(packet.NewReader(&private)))
}

// Sign returns a detached binary signature dated at, whatever the state of the key.
func (k *Key) Sign(data []byte, at time.Time) []byte {
	public := k.entity.PrimaryKey
	signature := &packet.Signature{
		Version: public.Version, SigType: packet.SigTypeBinary, PubKeyAlgo: public.PubKeyAlgo,
		Hash: crypto.SHA256, CreationTime: at, IssuerKeyId: &public.KeyId,
	}
	h := must(signature.PrepareSign(nil))
	h.Write(data)
	check(signature.Sign(h, k.entity.PrivateKey, nil))
	var out bytes.Buffer
	check(signature.Serialize(&out))
	return out.Bytes()
}
