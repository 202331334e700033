// Package credentials derives every key and password of a fleet from one random seed.
// The labels are part of the stored format: changing one locks users out of a running fleet.
package credentials

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
)

// Seed is a fleet's root secret.
type Seed []byte

// NewSeed returns a random seed.
func NewSeed() Seed {
	seed := make(Seed, 32)
	rand.Read(seed)
	return seed
}

func (s Seed) derive(label string) []byte {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(label))
	return mac.Sum(nil)
}

// Password returns the password for an account. It needs no quoting anywhere.
func (s Seed) Password(account string) string {
	return hex.EncodeToString(s.derive("password " + account)[:16])
}

// Key is an SSH key pair.
type Key struct{ private ed25519.PrivateKey }

// OperatorKey is the key that logs in to every node.
func (s Seed) OperatorKey() Key { return Key{ed25519.NewKeyFromSeed(s.derive("operator"))} }

// HostKey is a node's own key. A replacement under the same name has the next incarnation, and so another key.
func (s Seed) HostKey(node string, incarnation int) Key {
	return Key{ed25519.NewKeyFromSeed(s.derive(fmt.Sprintf("host %s %d", node, incarnation)))}
}

// Signer returns the key in the SSH library's form.
func (k Key) Signer() ssh.Signer { return must(ssh.NewSignerFromKey(k.private)) }

// Public returns the line for authorized_keys or known_hosts.
func (k Key) Public() []byte { return ssh.MarshalAuthorizedKey(k.Signer().PublicKey()) }

// Private returns the key file that OpenSSH reads.
func (k Key) Private() []byte { return pem.EncodeToMemory(must(ssh.MarshalPrivateKey(k.private, ""))) }

// TLSKey is the key of a host's Certificate.
func (s Seed) TLSKey(host string) *ecdsa.PrivateKey {
	scalar := s.derive("tls " + host)
	scalar[0] &= 0x7f // below the curve's order
	return must(ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar))
}

// Certificate returns a self-signed TLS certificate and its key, in PEM, for a service inside the fleet.
// The same host always gets the same bytes, so that converging twice changes nothing.
func (s Seed) Certificate(host string) (certificate, key []byte) {
	private := s.TLSKey(host)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: host},
		NotBefore: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	signed := must(x509.CreateCertificate(nil, template, template, private.Public(), private)) // no randomness: RFC 6979
	return EncodeChain(signed), EncodeKey(private)
}

// EncodeChain writes certificates as PEM.
func EncodeChain(chain ...[]byte) (file []byte) {
	for _, der := range chain {
		file = append(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return file
}

// EncodeKey writes any key that TLS can use as PEM.
func EncodeKey(key crypto.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

// must is for calls that fail only on a key type that this package never makes.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
