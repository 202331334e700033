package steward

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/crypto/acme"

	"github.com/primetime-cli/primetime/internal/cloudflare"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

func signer(file []byte) (crypto.Signer, error) {
	block, _ := pem.Decode(file)
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	signer, _ := key.(crypto.Signer)
	return signer, err
}

func order(ctx context.Context, config nodeapi.StewardConfig) ([][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTime)
	defer cancel()
	accountKey, accountErr := signer(config.ACME.AccountKey)
	siteKey, siteErr := signer(config.ACME.SiteKey)
	roots, rootsErr := x509.SystemCertPool()
	if err := errors.Join(accountErr, siteErr, rootsErr); err != nil {
		return nil, err
	}
	roots.AppendCertsFromPEM(config.ACME.Authority)
	client := &acme.Client{
		Key: accountKey, DirectoryURL: config.ACME.Directory, UserAgent: "primetime",
		HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: time.Minute}},
		// The default would wait out a rate limit, which can last for days, in silence.
		RetryBackoff: func(attempt int, _ *http.Request, response *http.Response) time.Duration {
			if attempt > 6 || response.StatusCode == http.StatusTooManyRequests {
				return -1
			}
			return 100 * time.Millisecond << attempt
		},
	}
	_, err := client.Register(ctx, &acme.Account{Contact: []string{"mailto:" + config.ACME.Email}}, acme.AcceptTOS)
	if err != nil && !errors.Is(err, acme.ErrAccountAlreadyExists) {
		return nil, err
	}
	placed, err := client.AuthorizeOrder(ctx, acme.DomainIDs(config.Names...))
	if err != nil {
		return nil, err
	}
	if err := wait.Each(placed.AuthzURLs, func(url string) error { return prove(ctx, config, client, url) }); err != nil {
		return nil, err
	}
	if _, err := client.WaitOrder(ctx, placed.URI); err != nil {
		return nil, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: config.Names}, siteKey)
	if err != nil {
		return nil, err
	}
	chain, _, err := client.CreateCertFromOrder(ctx, placed, request, true)
	return chain, err
}

// prove uses DNS where there is a CDN. Otherwise there is nothing to set up: every balancer answers any token.
func prove(ctx context.Context, config nodeapi.StewardConfig, client *acme.Client, url string) error {
	authorization, err := client.GetAuthorization(ctx, url)
	if err != nil || authorization.Status == acme.StatusValid {
		return err
	}
	kind, name := "http-01", authorization.Identifier.Value
	if config.CDN != nil {
		kind = "dns-01"
	}
	at := slices.IndexFunc(authorization.Challenges, func(c *acme.Challenge) bool { return c.Type == kind })
	if at < 0 {
		return fmt.Errorf("the authority offers no %s challenge for %s", kind, name)
	}
	if config.CDN != nil {
		cdn, record := config.CDN.Open(nil), cloudflare.ChallengeName(name)
		defer func() { _ = cdn.SetText(context.WithoutCancel(ctx), record, "") }() // `down` clears it too
		text, _ := client.DNS01ChallengeRecord(authorization.Challenges[at].Token) // it fails only for an unknown kind of key
		if err := cdn.SetText(ctx, record, text); err != nil {
			return err
		}
		if err := wait.Each(cdn.Zone.NameServers, func(server string) error { return awaitText(ctx, server, record, text) }); err != nil {
			return err
		}
	}
	if _, err = client.Accept(ctx, authorization.Challenges[at]); err == nil {
		_, err = client.WaitAuthorization(ctx, url)
	}
	if err != nil && config.CDN == nil {
		return fmt.Errorf("%w; until DNS moves, have the old host redirect /.well-known/acme-challenge/ to a balancer, then run `primetime tls renew`", err)
	}
	return err
}

// awaitText asks the zone's own name server, since the authority looks only once.
func awaitText(ctx context.Context, server, name, text string) error {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp", net.JoinHostPort(server, "53"))
	}}
	return wait.Until(ctx, time.Second, func() error {
		if found, err := resolver.LookupTXT(ctx, name+"."); !slices.Contains(found, text) {
			return errors.Join(fmt.Errorf("%s does not show %s yet", server, name), err)
		}
		return nil
	})
}
