package steward

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"slices"
	"time"

	"github.com/primetime-cli/primetime/internal/credentials"
	"github.com/primetime-cli/primetime/internal/node/haproxy"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

const (
	// orderedFile sorts before the placeholder beside it, which makes it HAProxy's default.
	orderedFile = nodeapi.CertificatesDir + "/acme.pem"
	problemFile = nodeapi.StateDir + "/certificate-problem"
	// Let's Encrypt allows five failed validations of a name in an hour.
	retryAfter = 20 * time.Minute
	orderTime  = 3 * time.Minute
)

// served is the chain that a balancer shows, or none. Whoever calls judges it.
func served(ctx context.Context, address, name string) []*x509.Certificate {
	ctx, cancel := context.WithTimeout(ctx, round)
	defer cancel()
	conn, err := (&tls.Dialer{Config: &tls.Config{ServerName: name, InsecureSkipVerify: true}}).DialContext(ctx, "tcp", net.JoinHostPort(address, "443"))
	if err != nil {
		return nil
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates
}

func bundle(config nodeapi.StewardConfig, chain [][]byte) []byte {
	return append(credentials.EncodeChain(chain...), config.ACME.SiteKey...)
}

// leafOf is nil unless the file is for the fleet's key and all its names.
func leafOf(config nodeapi.StewardConfig, file []byte) *x509.Certificate {
	pair, err := tls.X509KeyPair(file, config.ACME.SiteKey)
	if err != nil || slices.ContainsFunc(config.Names, func(name string) bool { return pair.Leaf.VerifyHostname(name) != nil }) {
		return nil
	}
	return pair.Leaf
}

func install(ctx context.Context, file []byte) error {
	if err := errors.Join(system.WriteFile(orderedFile, file, 0o600), os.RemoveAll(problemFile)); err != nil {
		return err
	}
	return haproxy.ReloadBalancer(ctx)
}

// adopt takes the newest certificate that any balancer serves. They share the key, so a handshake is all it takes,
// and proves that the other end is one of them.
func adopt(ctx context.Context, config nodeapi.StewardConfig) (due, first bool, err error) {
	chains, _ := wait.Map(config.Balancers, func(balancer nodeapi.BalancerPlace) (chain [][]byte, _ error) {
		for _, certificate := range served(ctx, balancer.Private, config.Names[0]) {
			chain = append(chain, certificate.Raw)
		}
		return chain, nil
	})
	best, _ := os.ReadFile(orderedFile) // there is none at first
	newest := leafOf(config, best)
	for _, chain := range chains {
		if leaf := leafOf(config, bundle(config, chain)); leaf != nil && (newest == nil || leaf.NotBefore.After(newest.NotBefore)) {
			best, newest = bundle(config, chain), leaf
		}
	}
	if own := chains[config.Self]; newest != nil && own != nil && !bytes.Equal(own[0], newest.Raw) {
		err = install(ctx, best)
	}
	due = newest == nil || time.Until(newest.NotAfter) < newest.NotAfter.Sub(newest.NotBefore)/3
	return due, slices.IndexFunc(chains, func(chain [][]byte) bool { return chain != nil }) == config.Self, err
}

func failedWithin(span time.Duration) error {
	problem, _ := os.ReadFile(problemFile)
	if info, err := os.Stat(problemFile); err != nil || time.Since(info.ModTime()) > span {
		return nil
	}
	return errors.New(string(problem))
}

// certify orders a certificate if wanted says so, once the other balancers have been asked for theirs.
func certify(ctx context.Context, config nodeapi.StewardConfig, wanted func(due, first bool) (bool, error)) error {
	held, err := system.Lock(ctx, "certificate")
	if err != nil {
		return err
	}
	defer held.Close()
	due, first, err := adopt(ctx, config)
	if err != nil {
		return err
	}
	if proceed, err := wanted(due, first); !proceed {
		return err
	}
	chain, err := order(ctx, config)
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	} else if err != nil {
		return errors.Join(err, system.WriteFile(problemFile, []byte(err.Error()), 0o600))
	}
	return install(ctx, bundle(config, chain))
}

func tendCertificate(ctx context.Context, config nodeapi.StewardConfig) error {
	return certify(ctx, config, func(due, first bool) (bool, error) { return due && first && failedWithin(retryAfter) == nil, nil })
}

// Certify does at once what the steward would do in time.
func Certify(ctx context.Context, want nodeapi.CertificateWant) error {
	config, err := readConfig()
	if err != nil || config.ACME == nil {
		return errors.Join(errors.New("it has no ACME settings yet; run `primetime up`"), err)
	}
	return certify(ctx, config, func(due, _ bool) (bool, error) {
		if err := failedWithin(5 * round); want == nodeapi.Obtain && due {
			return err == nil, err // the steward may have only just tried
		}
		return want == nodeapi.Renew, nil
	})
}

// Observe describes the certificate that the node serves, if it serves one.
func Observe(ctx context.Context) *nodeapi.CertificateFacts {
	config, err := readConfig()
	if err != nil || len(config.Names) == 0 {
		return nil
	}
	chain := served(ctx, config.Balancers[config.Self].Private, config.Names[0])
	if chain == nil {
		return nil
	}
	leaf := chain[0]
	facts := &nodeapi.CertificateFacts{
		Names: leaf.DNSNames, Issuer: leaf.Issuer.CommonName, Serial: leaf.SerialNumber.Text(16), Expires: leaf.NotAfter,
		Missing: slices.Contains(leaf.DNSNames, nodeapi.PlaceholderName) || config.ACME != nil && leafOf(config, bundle(config, [][]byte{leaf.Raw})) == nil,
	}
	if problem, err := os.ReadFile(problemFile); err == nil && config.ACME != nil {
		facts.Problem = string(problem)
	}
	return facts
}
