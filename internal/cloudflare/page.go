package cloudflare

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/primetime-cli/primetime/internal/wait"
)

// Mechanism is how the zone shows the emergency page.
type Mechanism string

// The mechanisms. Each takes unlimited traffic on its plan, which a free Worker script would not.
const (
	Snippet Mechanism = "Snippet"
	Worker  Mechanism = "Worker script"
	// Assets runs no code, so it answers 200 and lets no operator past.
	Assets Mechanism = "static Worker"
)

// MaxSnippetBytes is Cloudflare's limit on a Snippet's code.
const MaxSnippetBytes = 32_000

// Mechanism picks the best that the plan has.
func (s Site) Mechanism() Mechanism {
	switch {
	case !s.Zone.Free:
		return Snippet
	case s.WorkersPaid:
		return Worker
	}
	return Assets
}

const (
	moduleFile        = "page.js"
	compatibilityDate = "2025-04-01"
)

func (c *Client) snippetPath() string { return c.inZone("/snippets/" + c.Label) }
func (c *Client) scriptPath() string {
	return "/accounts/" + c.Zone.Account + "/workers/scripts/" + c.Label
}

type metadata struct {
	Module string  `json:"main_module,omitempty"`
	Date   string  `json:"compatibility_date,omitempty"`
	Assets *assets `json:"assets,omitempty"`
}

type assets struct {
	Token  string            `json:"jwt"`
	Config map[string]string `json:"config"`
}

// Stage uploads the page, and leaves it as it was: off, the first time. The script is for the mechanisms that run one.
func (c *Client) Stage(ctx context.Context, page, script []byte) error {
	module := part{moduleFile, moduleFile, payload{kind: "application/javascript+module", content: script}}
	upload := func(path string, about metadata, parts ...part) error {
		return c.send(ctx, http.MethodPut, path, asForm(append(parts, part{name: "metadata", payload: asJSON(about)})...))
	}
	if c.Mechanism() == Snippet {
		module.name, module.kind = "files", "application/javascript"
		if err := upload(c.snippetPath(), metadata{Module: moduleFile}, module); err != nil {
			return err
		}
		return c.editSnippetRule(ctx, func(ours *snippetRule) bool { return true })
	}
	if _, err := c.ownRoutes(ctx); err != nil { // now, and not on the night
		return err
	}
	if c.Mechanism() == Worker {
		return upload(c.scriptPath(), metadata{Module: moduleFile, Date: compatibilityDate}, module)
	}
	token, err := c.uploadAsset(ctx, page)
	if err != nil {
		return err
	}
	return upload(c.scriptPath(), metadata{Date: compatibilityDate, Assets: &assets{token, map[string]string{"not_found_handling": "single-page-application"}}})
}

// uploadAsset returns the token that attaches the page to a Worker.
func (c *Client) uploadAsset(ctx context.Context, page []byte) (string, error) {
	type file struct {
		Hash string `json:"hash"`
		Size int    `json:"size"`
	}
	type session struct {
		JWT     string
		Buckets [][]string
	}
	digest := sha256.Sum256(page)
	hash := hex.EncodeToString(digest[:16])
	begun, err := c.call[session](ctx, http.MethodPost, c.scriptPath()+"/assets-upload-session",
		asJSON(map[string]map[string]file{"manifest": {"/index.html": {hash, len(page)}}}))
	if err != nil || len(begun.Buckets) == 0 {
		return begun.JWT, err
	}
	form := asForm(part{hash, hash, payload{kind: "text/html; charset=utf-8", content: base64.StdEncoding.AppendEncode(nil, page)}})
	form.token = begun.JWT
	done, err := c.call[session](ctx, http.MethodPost, "/accounts/"+c.Zone.Account+"/workers/assets/upload?base64=true", form)
	return done.JWT, err
}

type snippetRule struct {
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
	Expression  string `json:"expression"`
	Snippet     string `json:"snippet_name"`
}

// editSnippetRule keeps Primetime's rule first if edit returns true, and else drops it. The API takes only the
// whole list, so that is read just before.
func (c *Client) editSnippetRule(ctx context.Context, edit func(ours *snippetRule) (keep bool)) error {
	path := c.inZone("/snippets/snippet_rules")
	before, err := c.get[[]snippetRule](ctx, path)
	if err := unlessMissing(err); err != nil {
		return err
	}
	ours, after := snippetRule{Description: "Primetime's emergency page", Expression: c.ownHosts(), Snippet: c.Label}, []snippetRule{}
	for _, rule := range before {
		if rule.Snippet == c.Label {
			ours.Enabled = rule.Enabled
		} else {
			after = append(after, rule)
		}
	}
	if edit(&ours) {
		after = slices.Insert(after, 0, ours)
	}
	if slices.Equal(before, after) {
		return nil
	}
	return c.send(ctx, http.MethodPut, path, asJSON(map[string][]snippetRule{"rules": after}))
}

type route struct {
	ID      string `json:"id,omitempty"`
	Pattern string `json:"pattern"`
	Script  string `json:"script"`
}

// ownRoutes also fails if another Worker has a route that the page needs.
func (c *Client) ownRoutes(ctx context.Context) (ours []route, taken error) {
	routes, err := c.get[[]route](ctx, c.inZone("/workers/routes"))
	for _, r := range routes {
		if r.Script == c.Label {
			ours = append(ours, r)
		} else if slices.ContainsFunc(c.Names, func(name string) bool { return r.Pattern == name+"/*" }) {
			err = fmt.Errorf("%w: %s; narrow or remove that route, or move the zone to a plan with Snippets", errRouteTaken, r.Pattern)
		}
	}
	return ours, err
}

var errRouteTaken = errors.New("the emergency page needs a Worker route that is in use")

// Staged reports whether Show would find the page.
func (c *Client) Staged(ctx context.Context) (bool, error) {
	if c.Mechanism() == Snippet { // which cannot be deleted while a rule names it
		rules, err := c.get[[]snippetRule](ctx, c.inZone("/snippets/snippet_rules"))
		return slices.ContainsFunc(rules, func(rule snippetRule) bool { return rule.Snippet == c.Label }), unlessMissing(err)
	}
	scripts, err := c.get[[]struct{ ID string }](ctx, "/accounts/"+c.Zone.Account+"/workers/scripts")
	if err == nil {
		_, err = c.ownRoutes(ctx)
	}
	return slices.Contains(scripts, struct{ ID string }{c.Label}), err
}

// Show turns the staged page on or off.
func (c *Client) Show(ctx context.Context, on bool) error {
	if c.Mechanism() == Snippet {
		return c.editSnippetRule(ctx, func(ours *snippetRule) bool {
			ours.Enabled = on
			return true
		})
	}
	if on {
		return wait.Each(c.Names, func(name string) error { return c.route(ctx, name+"/*") })
	}
	ours, err := c.ownRoutes(ctx)
	if err != nil && !errors.Is(err, errRouteTaken) {
		return err
	}
	return wait.Each(ours, func(r route) error { return c.delete(ctx, c.inZone("/workers/routes/"+r.ID)) })
}

// route is one call when all is well. A refusal may only mean that the route is there already.
func (c *Client) route(ctx context.Context, pattern string) (err error) {
	for range 2 {
		if err = c.send(ctx, http.MethodPost, c.inZone("/workers/routes"), asJSON(route{Pattern: pattern, Script: c.Label})); err == nil {
			break
		}
		if ours, _ := c.ownRoutes(ctx); slices.ContainsFunc(ours, func(r route) bool { return r.Pattern == pattern }) {
			return nil
		}
	}
	return err
}

// Unstage takes the page off, and out of the account.
func (c *Client) Unstage(ctx context.Context) error {
	if c.Mechanism() == Snippet {
		if err := c.editSnippetRule(ctx, func(*snippetRule) bool { return false }); err != nil {
			return err
		}
		return c.delete(ctx, c.snippetPath())
	}
	if err := c.Show(ctx, false); err != nil {
		return err
	}
	return c.delete(ctx, c.scriptPath())
}
