package hashing

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/mirrorform/mirrorform/internal/testenv"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

func keysOf(t *testing.T, text string) []Key {
	t.Helper()
	keys, err := ParseKeys([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return keys
}

func TestRealSignatures(t *testing.T) {
	realKeys := func(name string) []Key { return keysOf(t, string(testenv.ReadSharedData(t, "keys/"+name+".asc"))) }
	for _, name := range []string{"terraform-provider-null_3.1.0_SHA256SUMS", "terraform_1.6.6_SHA256SUMS"} {
		sums, signature := testenv.ReadSharedData(t, "signatures/"+name), testenv.ReadSharedData(t, "signatures/"+name+".sig")
		for _, copyName := range []string{"expired-2026", "renewed-2030", "two-blocks"} {
			keys := realKeys("hashicorp-72D7468F-" + copyName)
			if signed, err := Verify(sums, signature, keys); err != nil || signed.Key.Fingerprint != "C874011F0AB405110D02105534365D9472D7468F" {
				t.Errorf("%s with the %s key: %s, %v", name, copyName, signed.Key.Fingerprint, err)
			}
			if _, err := Verify(slices.Concat(sums, []byte("\n")), signature, keys); !errors.Is(err, ErrBadSignature) {
				t.Errorf("%s, changed, with the %s key: %v", name, copyName, err)
			}
		}
		if _, err := Verify(sums, signature, realKeys("opentofu-E5FD9F80")); !errors.Is(err, ErrUnknownSigner) {
			t.Errorf("%s with OpenTofu's key: %v", name, err)
		}
	}
}

func TestVerify(t *testing.T) {
	key, other, data, at := testregistry.NewKey("Publisher"), testregistry.NewKey("Other"), []byte("sums\n"), testregistry.DefaultSignedAt
	sound, forged := key.Sign(data, at), key.Sign([]byte("other sums\n"), at)
	future := time.Now().Add(time.Hour)
	for name, c := range map[string]struct {
		signature []byte
		keys      string
		want      error
	}{
		"sound":                  {sound, key.Armor, nil},
		"second block":           {sound, other.Armor + key.Armor, nil},
		"expired key":            {sound, key.Expired().Armor, nil},
		"ahead of our clock":     {key.Sign(data, future), key.Armor, nil},
		"another key":            {sound, other.Armor, ErrUnknownSigner},
		"forged":                 {forged, key.Armor, ErrBadSignature},
		"forged, expired key":    {forged, key.Expired().Armor, ErrBadSignature},
		"forged, ahead":          {key.Sign(nil, future), key.Armor, ErrBadSignature},
		"empty":                  {nil, key.Armor, ErrBadSignature},
		"cut":                    {sound[:len(sound)-5], key.Armor, ErrBadSignature},
		"a key for a signature":  {[]byte(key.Armor), key.Armor, ErrBadSignature},
		"revoked":                {sound, key.Revoked().Armor, ErrRevoked},
		"revoked and expired":    {sound, key.Expired().Revoked().Armor, ErrRevoked},
		"revoked in later copy":  {sound, key.Armor + key.Revoked().Armor, ErrRevoked},
		"another key is revoked": {sound, other.Revoked().Armor + key.Armor, nil},
	} {
		signed, err := Verify(data, c.signature, keysOf(t, c.keys))
		if !errors.Is(err, c.want) || err == nil && string(signed.Key.Fingerprint) != key.Fingerprint {
			t.Errorf("%s: got %s, %v; want %v", name, signed.Key.Fingerprint, err, c.want)
		}
	}

	var text bytes.Buffer
	w, _ := armor.Encode(&text, openpgp.SignatureType, nil)
	_, _ = w.Write(sound)
	_ = w.Close()
	if signed, err := Verify(data, text.Bytes(), keysOf(t, key.Armor)); err != nil || !bytes.Equal(signed.Signature, sound) || !signed.At.Equal(at) {
		t.Errorf("an armored signature gave %+v, %v", signed, err)
	}
}

func TestAnExpiredSignatureAndAPrivateKeyAreRefused(t *testing.T) {
	config := &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA, SigLifetimeSecs: 60, Time: func() time.Time { return testregistry.DefaultSignedAt }}
	entity, err := openpgp.NewEntity("Publisher", "", "", config)
	if err != nil {
		t.Fatal(err)
	}
	var public, private, signature bytes.Buffer
	if err := errors.Join(entity.Serialize(&public), entity.SerializePrivate(&private, config), openpgp.DetachSign(&signature, entity, strings.NewReader("sums"), config)); err != nil {
		t.Fatal(err)
	}
	if _, err := Verify([]byte("sums"), signature.Bytes(), keysOf(t, public.String())); !errors.Is(err, ErrBadSignature) {
		t.Errorf("an expired signature: %v", err)
	}
	if _, err := ParseKeys(private.Bytes()); err == nil || !strings.Contains(err.Error(), "private") {
		t.Errorf("a private key: %v", err)
	}
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	key := testregistry.DefaultKey()
	block, _ := armor.Decode(strings.NewReader(key.Armor))
	binary, _ := io.ReadAll(block.Body)
	for name, text := range map[string]string{
		"binary": string(binary), "BOM and CRLF": "\ufeff" + strings.ReplaceAll(key.Armor, "\n", "\r\n"),
		"indented": "Our key:\n  " + strings.ReplaceAll(key.Armor, "\n", "\n  "),
	} {
		keys := keysOf(t, text)
		if len(keys) != 1 || string(keys[0].Fingerprint) != key.Fingerprint || keysOf(t, keys[0].Armor)[0].Name != "Test Publisher" {
			t.Errorf("%s: got %v", name, keys)
		}
	}
	for _, text := range []string{"", "<html>", key.Armor[:200], key.Armor + strings.Repeat(" ", MaxEvidenceSize), key.Armor + key.Revoked().Armor[:200]} {
		if _, err := ParseKeys([]byte(text)); err == nil {
			t.Errorf("%.40q, %d bytes, was accepted", text, len(text))
		}
	}
}

func TestOnlyFullFingerprintsPin(t *testing.T) {
	const want = "C874011F0AB405110D02105534365D9472D7468F"
	for _, text := range []string{"0x" + strings.ToLower(want), "C874 011F 0AB4 0511 0D02  1055 3436 5D94 72D7 468F"} {
		if got, err := ParseFingerprint(text); err != nil || got != want {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
	if _, err := ParseFingerprint(want[24:]); err == nil {
		t.Error("a key ID was accepted")
	}
}
