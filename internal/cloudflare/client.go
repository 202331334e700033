// Package cloudflare makes Primetime's changes to a zone, and undoes them. Every change can be repeated, and
// touches only what carries the site's label.
package cloudflare

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/primetime-cli/primetime/internal/relay"
)

// Site is a fleet's part of a zone.
type Site struct {
	API   string `json:"api"`
	Token string `json:"token"`
	// Label names the script, and marks the rules and records.
	Label       string   `json:"label"`
	Names       []string `json:"names"`
	WorkersPaid bool     `json:"workers_paid"`
	Zone        Zone     `json:"zone"`
}

// Zone is what Cloudflare says of the zone that holds a site.
type Zone struct {
	ID          string   `json:"id"`
	Account     string   `json:"account"`
	Free        bool     `json:"free"`
	NameServers []string `json:"name_servers"`
	Ranges      []string `json:"ranges"` // that its servers connect from
}

// Client works on one site.
type Client struct {
	Site
	http *retryablehttp.Client
}

// Open dials nothing yet. detours maps a HOST:PORT to the one to dial in its place.
func (s Site) Open(detours relay.Detours) *Client {
	client := retryablehttp.NewClient()
	client.Logger, client.RetryMax, client.RetryWaitMin, client.ErrorHandler = nil, 3, 250*time.Millisecond, retryablehttp.PassthroughErrorHandler
	client.HTTPClient = &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{IdleConnTimeout: 30 * time.Second, DialContext: detours.Dial}}
	client.CheckRetry = func(ctx context.Context, response *http.Response, err error) (bool, error) {
		// Past its limit the API refuses every call for five minutes. And a create that failed may yet have happened.
		if response != nil && response.StatusCode == http.StatusTooManyRequests || ctx.Value(once{}) != nil {
			return false, nil
		}
		return retryablehttp.DefaultRetryPolicy(ctx, response, err)
	}
	return &Client{s, client}
}

type once struct{}

var errNotFound = errors.New("not found")

type payload struct {
	kind    string
	content []byte
	token   string // in place of the site's
}

func asJSON(value any) payload {
	content, err := json.Marshal(value)
	if err != nil {
		panic(err) // the values are plain data
	}
	return payload{kind: "application/json", content: content}
}

type part struct {
	name, file string
	payload
}

func asForm(parts ...part) payload {
	var content bytes.Buffer
	form := multipart.NewWriter(&content)
	for _, p := range parts {
		disposition := fmt.Sprintf("form-data; name=%q", p.name)
		if p.file != "" {
			disposition = multipart.FileContentDisposition(p.name, p.file)
		}
		field, _ := form.CreatePart(textproto.MIMEHeader{"Content-Disposition": {disposition}, "Content-Type": {p.kind}}) // a buffer cannot fail
		_, _ = field.Write(p.content)
	}
	form.Close()
	return payload{kind: form.FormDataContentType(), content: content.Bytes()}
}

func (c *Client) call[Result any](ctx context.Context, method, path string, body payload) (Result, error) {
	var answer struct {
		Result Result
		Errors []struct {
			Code    int
			Message string
		}
		Success bool
	}
	if method == http.MethodPost {
		ctx = context.WithValue(ctx, once{}, true)
	}
	request, err := retryablehttp.NewRequestWithContext(ctx, method, c.API+path, body.content)
	if err != nil {
		return answer.Result, err
	}
	request.Header.Set("Authorization", "Bearer "+cmp.Or(body.token, c.Token))
	if body.kind != "" {
		request.Header.Set("Content-Type", body.kind)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return answer.Result, fmt.Errorf("cannot reach Cloudflare: %w", err)
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&answer)
	if response.StatusCode < 300 && (answer.Success && err == nil || method == http.MethodDelete) { // some deletes have no body
		return answer.Result, nil
	}
	problem := fmt.Sprintf("%s %s at Cloudflare: %s", method, request.URL.Path, response.Status)
	for _, reason := range answer.Errors {
		problem += fmt.Sprintf(", %s (%d)", reason.Message, reason.Code)
	}
	switch response.StatusCode {
	case http.StatusNotFound:
		return answer.Result, fmt.Errorf("%s: %w", problem, errNotFound)
	case http.StatusUnauthorized, http.StatusForbidden:
		problem += "; check the token, and give it the permissions that the manual lists"
	case http.StatusTooManyRequests:
		problem += "; the account is over its limit of calls, so wait " + cmp.Or(response.Header.Get("Retry-After"), "300") + " seconds"
	}
	return answer.Result, errors.New(problem)
}

func (c *Client) get[Result any](ctx context.Context, path string) (Result, error) {
	return c.call[Result](ctx, http.MethodGet, path, payload{})
}

func (c *Client) send(ctx context.Context, method, path string, body payload) error {
	_, err := c.call[json.RawMessage](ctx, method, path, body)
	return err
}

func (c *Client) delete(ctx context.Context, path string) error {
	return unlessMissing(c.send(ctx, http.MethodDelete, path, payload{}))
}

func unlessMissing(err error) error {
	if errors.Is(err, errNotFound) {
		return nil
	}
	return err
}

func (c *Client) inZone(path string) string { return "/zones/" + c.Zone.ID + path }

// FindZone looks up the zone that holds the site's names.
func (c *Client) FindZone(ctx context.Context) (Zone, error) {
	for name := c.Names[0]; strings.Contains(name, "."); _, name, _ = strings.Cut(name, ".") {
		zones, err := c.get[[]struct {
			ID          string
			Account     struct{ ID string }
			NameServers []string `json:"name_servers"`
			Plan        struct {
				ID string `json:"legacy_id"`
			}
		}](ctx, "/zones?name="+url.QueryEscape(name))
		if err != nil {
			return Zone{}, err
		} else if len(zones) == 0 {
			continue
		}
		if at := slices.IndexFunc(c.Names, func(other string) bool { return !strings.HasSuffix("."+other, "."+name) }); at >= 0 {
			return Zone{}, fmt.Errorf("%s is outside the zone %s; take it out of aliases", c.Names[at], name)
		}
		ranges, err := c.get[struct {
			V4 []string `json:"ipv4_cidrs"`
			V6 []string `json:"ipv6_cidrs"`
		}](ctx, "/ips")
		found := zones[0]
		return Zone{found.ID, found.Account.ID, cmp.Or(found.Plan.ID, "free") == "free", found.NameServers, slices.Sorted(slices.Values(append(ranges.V4, ranges.V6...)))}, err
	}
	return Zone{}, fmt.Errorf("the token can read no Cloudflare zone that holds %s; check domain, and give the token Zone Read", c.Names[0])
}

// SSLMode says how Cloudflare connects to the origin: off, flexible, full or strict.
func (c *Client) SSLMode(ctx context.Context) (string, error) {
	setting, err := c.get[struct{ Value string }](ctx, c.inZone("/settings/ssl"))
	return setting.Value, err
}

func quotedSet(items []string) string { return `{"` + strings.Join(items, `" "`) + `"}` }

// ownHosts is a rule's expression for the site's requests.
func (c *Client) ownHosts() string { return "http.host in " + quotedSet(c.Names) }
