package roles

import (
	"regexp"
	"slices"
	"strings"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/templates"
)

// AssetExtensions marks the paths that may be static files.
func AssetExtensions() []string {
	return strings.Fields("css js mjs map wasm png jpg jpeg gif svg webp avif ico woff woff2 otf ttf eot")
}

func assetPattern() string { return `\.(` + strings.Join(AssetExtensions(), "|") + `)$` }

const (
	// These are set and read by scripts, the CDN or the balancer alone, so a visitor who has no others is anonymous.
	harmlessCookies = "_ga _ga_* _gid _gat _gat_* _gcl_* _gac_* __utm* _fbp _fbc _hj* _clck _clsk _pk_* _uetsid _uetvid _ttp _tt_enable_cookie " +
		"_pin_unauth _scid _rdt_uuid __cf_bm _cfuvid cf_clearance primetime_client " + nodeapi.TicketCookie + " " + nodeapi.PassCookie
	campaignParameters = "utm_* gclid gclsrc gad_* dclid gbraid wbraid srsltid fbclid igshid msclkid ttclid twclid li_fat_id mc_cid mc_eid mtm_* _ga _gl _kx"
)

func namesPattern(known string, more []string) string {
	var alternatives []string
	for _, name := range append(strings.Fields(known), more...) {
		alternatives = append(alternatives, strings.NewReplacer(".", "[.]", "*", "[^=;&]*").Replace(name))
	}
	return "(" + strings.Join(alternatives, "|") + ")"
}

// PathsPattern matches a URL whose path fits one of the patterns, in which * is any text.
func PathsPattern(patterns []string) string {
	if len(patterns) == 0 {
		return ""
	}
	alternatives := make([]string, len(patterns))
	for i, pattern := range patterns {
		alternatives[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^?]*`)
	}
	return `^(` + strings.Join(alternatives, "|") + `)(\?|$)`
}

// pageRules is in the order that HAProxy applies them: the last match wins.
func pageRules(cache config.Cache) []templates.PageRule {
	return slices.DeleteFunc([]templates.PageRule{
		{Kind: string(nodeapi.Page), Pattern: PathsPattern(cache.Pages)},
		{Kind: string(nodeapi.CookielessPage), Pattern: PathsPattern(cache.DropCookies)},
	}, func(rule templates.PageRule) bool { return rule.Pattern == "" })
}

func (n Node) cacheRules() templates.CacheRules {
	cache := n.Config.Cache
	return templates.CacheRules{
		EraFile: nodeapi.CacheEraFile, MB: min(max(16, n.MemoryMB/16), 1024), Pages: pageRules(cache), Assets: assetPattern(), AssetKind: string(nodeapi.Asset),
		PersonalCookie: `(^|;)\s*(?!` + namesPattern(harmlessCookies, cache.IgnoreCookies) + `=)[^;\s]`,
		Campaign:       `(^|&)` + namesPattern(campaignParameters, cache.IgnoreParameters) + `=[^&]*`,
	}
}

// KindsOf says how the balancer would have anonymous requests cached. It leaves out the URLs that it would not.
func KindsOf(cache config.Cache, urls []string) map[string]nodeapi.CacheKind {
	kinds, assets := map[string]nodeapi.CacheKind{}, regexp.MustCompile("(?i)"+assetPattern())
	for _, url := range urls {
		if path, _, _ := strings.Cut(url, "?"); assets.MatchString(path) {
			kinds[url] = nodeapi.Asset
		}
	}
	for _, rule := range pageRules(cache) {
		pattern := regexp.MustCompile(rule.Pattern)
		for _, url := range urls {
			if pattern.MatchString(url) {
				kinds[url] = nodeapi.CacheKind(rule.Kind)
			}
		}
	}
	return kinds
}

// WarmPaths lists the pages that are named in full, and cache.warm.
func WarmPaths(cache config.Cache) []string {
	return slices.DeleteFunc(slices.Concat(cache.Pages, cache.DropCookies, cache.Warm), func(path string) bool { return strings.Contains(path, "*") })
}
