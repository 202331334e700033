package cloudflare

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
)

const cachePhase = "http_request_cache_settings"

type ruleset struct {
	ID    string `json:"id,omitempty"`
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Phase string `json:"phase"`
	Rules []rule `json:"rules"`
}

type rule struct {
	ID          string          `json:"id,omitempty"`
	Ref         string          `json:"ref"`
	Description string          `json:"description"`
	Expression  string          `json:"expression"`
	Action      string          `json:"action"`
	Parameters  json.RawMessage `json:"action_parameters"`
	Position    json.RawMessage `json:"position,omitempty"`
}

func (c *Client) cacheRules(ctx context.Context) (set ruleset, ours int, err error) {
	set, err = c.get[ruleset](ctx, c.inZone("/rulesets/phases/"+cachePhase+"/entrypoint"))
	return set, slices.IndexFunc(set.Rules, func(r rule) bool { return r.Ref == c.Label }), err
}

// CacheAssets has the CDN keep the files with these extensions, but only when their Cache-Control allows it. Left
// alone it would keep one with no such header for hours, such as a picture that the app draws for one user.
func (c *Client) CacheAssets(ctx context.Context, extensions []string) error {
	ours := rule{
		Ref: c.Label, Description: "Primetime's static files", Action: "set_cache_settings",
		Expression: c.ownHosts() + " and http.request.uri.path.extension in " + quotedSet(extensions),
		Parameters: json.RawMessage(`{"cache":true,"edge_ttl":{"mode":"bypass_by_default"},"browser_ttl":{"mode":"respect_origin"}}`),
	}
	switch set, at, err := c.cacheRules(ctx); {
	case errors.Is(err, errNotFound):
		return c.send(ctx, http.MethodPost, c.inZone("/rulesets"), asJSON(ruleset{Name: c.Label, Kind: "zone", Phase: cachePhase, Rules: []rule{ours}}))
	case err != nil || at >= 0:
		return err
	default:
		ours.Position = json.RawMessage(`{"index":1}`) // the last match wins, so the user's rules do
		return c.send(ctx, http.MethodPost, c.inZone("/rulesets/"+set.ID+"/rules"), asJSON(ours))
	}
}

// UncacheAssets undoes CacheAssets.
func (c *Client) UncacheAssets(ctx context.Context) error {
	switch set, at, err := c.cacheRules(ctx); {
	case err != nil || at < 0:
		return unlessMissing(err)
	case set.Name == c.Label && len(set.Rules) == 1:
		return c.delete(ctx, c.inZone("/rulesets/"+set.ID))
	default:
		return c.delete(ctx, c.inZone("/rulesets/"+set.ID+"/rules/"+set.Rules[at].ID))
	}
}

// Purge drops all that the CDN holds for the site's names, and nothing of the zone's other hosts.
func (c *Client) Purge(ctx context.Context) error {
	return c.send(ctx, http.MethodPost, c.inZone("/purge_cache"), asJSON(map[string][]string{"hosts": c.Names}))
}
