// Package cloudflaretest stands in for Cloudflare's API and name servers, on loopback.
package cloudflaretest

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// What the stand-in's account holds.
const (
	Token      = "token-for-the-stand-in"
	Domain     = "shop.example"
	NameServer = "ns.cloudflare.test"
)

// Object is a record, a rule or a route, kept as it was sent.
type Object = map[string]any

// Content is what a zone and its account hold.
type Content struct {
	Records, SnippetRules, Routes, CacheRules []Object
	Ruleset                                   string            // the name of the cache rules' set, if there is one
	Scripts                                   map[string]string // a Worker's or a Snippet's code, or a static Worker's page
}

// Zone is the stand-in. Hold its lock to use its fields.
type Zone struct {
	sync.Mutex
	Content
	Address   string // of the API
	Plan, SSL string
	Ranges    []string
	Calls     []string
	// Lose has the next call that starts with it take effect, and then fail.
	Lose string

	uploaded string
}

// New starts a zone that already has an owner's records and rules.
func New(t *testing.T, plan string) *Zone {
	z := &Zone{Plan: plan, SSL: "strict", Ranges: []string{"173.245.48.0/20"}, Scripts: map[string]string{"theirs": "their code"}}
	z.Records = withIDs(
		Object{"type": "A", "name": Domain, "content": "203.0.113.7", "ttl": 300, "proxied": false, "comment": "the old host", "tags": []string{"team:web"}},
		Object{"type": "AAAA", "name": Domain, "content": "2001:db8::7", "ttl": 1, "proxied": true, "settings": Object{"ipv6_only": true}},
		Object{"type": "MX", "name": Domain, "content": "mail.example", "ttl": 3600, "priority": 10},
		Object{"type": "CNAME", "name": "www." + Domain, "content": Domain, "ttl": 1, "proxied": true},
		Object{"type": "A", "name": "blog." + Domain, "content": "203.0.113.8", "ttl": 1, "proxied": true})
	z.Routes = withIDs(Object{"pattern": "blog." + Domain + "/*", "script": "theirs"})
	if plan != "free" {
		z.SnippetRules = []Object{{"description": "theirs", "enabled": true, "expression": "true", "snippet_name": "theirs"}}
		z.Ruleset, z.CacheRules = "default", withIDs(Object{"ref": "theirs", "expression": "true", "action": "set_cache_settings", "logging": Object{"enabled": true}})
	}
	server := httptest.NewServer(validated(t, http.StripPrefix("/client/v4", z.api())))
	t.Cleanup(server.Close)
	z.Address = server.Listener.Addr().String()
	return z
}

func withIDs(objects ...Object) []Object {
	for _, object := range objects {
		id := make([]byte, 16)
		rand.Read(id)
		object["id"] = hex.EncodeToString(id)
	}
	return objects
}

// Snapshot describes the whole content, less the ids of DNS records, which a record that is made again cannot keep.
func (z *Zone) Snapshot() string {
	z.Lock()
	defer z.Unlock()
	content := z.Content
	var lines []string
	for _, record := range z.Records {
		record = maps.Clone(record)
		delete(record, "id")
		line, _ := json.Marshal(record)
		lines = append(lines, string(line))
	}
	content.Records = nil
	rest, _ := json.Marshal(content)
	return strings.Join(slices.Sorted(slices.Values(lines)), "\n") + "\n" + strings.ReplaceAll(string(rest), "[]", "null")
}

// Lookup returns the contents of a name's records of some types, sorted.
func (z *Zone) Lookup(name string, types ...string) (contents []string) {
	z.Lock()
	defer z.Unlock()
	for _, record := range z.Records {
		if record["name"] == name && slices.Contains(types, record["type"].(string)) {
			contents = append(contents, record["content"].(string))
		}
	}
	return slices.Sorted(slices.Values(contents))
}

// Showing returns the script or static page that a request for the name would meet, apart from the owner's.
func (z *Zone) Showing(name string) string {
	z.Lock()
	defer z.Unlock()
	for _, rule := range z.SnippetRules {
		if rule["enabled"] == true && strings.Contains(rule["expression"].(string), `"`+name+`"`) {
			return z.Scripts[rule["snippet_name"].(string)]
		}
	}
	if at := find(z.Routes, "pattern", name+"/*"); at >= 0 {
		return z.Scripts[z.Routes[at]["script"].(string)]
	}
	return ""
}

// CallsDuring lists the calls that were made while work ran.
func (z *Zone) CallsDuring(work func()) []string {
	z.Lock()
	z.Calls = nil
	z.Unlock()
	work()
	z.Lock()
	defer z.Unlock()
	return z.Calls
}

func find(objects []Object, field string, value any) int {
	return slices.IndexFunc(objects, func(o Object) bool { return o[field] == value })
}

type refusal struct{ status, code int }

var notFound = refusal{http.StatusNotFound, 10007}

func remove(objects *[]Object, id string) any {
	at := find(*objects, "id", id)
	if at < 0 {
		return notFound
	}
	*objects = slices.Delete(*objects, at, at+1)
	return Object{"id": id}
}

func formFile(r *http.Request, field string) string {
	file, _, err := r.FormFile(field)
	if err != nil {
		return ""
	}
	content, _ := io.ReadAll(file)
	return string(content)
}

func (z *Zone) api() http.Handler {
	const zoneID, accountID, rulesetID = "023e105f4ecef8ad9ca31a8372d0c353", "9a7806061c88ada191ed06f989cc3dac", "2f2feab2026849078ba485f918791bdc"
	mux := http.NewServeMux()
	on := func(pattern string, handle func(r *http.Request, body Object) any) {
		mux.HandleFunc(strings.NewReplacer("ZONE", "/zones/"+zoneID, "ACCOUNT", "/accounts/"+accountID).Replace(pattern), func(w http.ResponseWriter, r *http.Request) {
			var body Object
			if r.Header.Get("Content-Type") == "application/json" {
				_ = json.NewDecoder(r.Body).Decode(&body)
			}
			z.Lock()
			defer z.Unlock()
			z.Calls = append(z.Calls, pattern)
			var result any = refusal{http.StatusForbidden, 9109}
			if r.Header.Get("Authorization") == "Bearer "+map[bool]string{true: "session", false: Token}[strings.HasSuffix(pattern, "/upload")] {
				result = handle(r, body)
			}
			if z.Lose != "" && strings.HasPrefix(pattern, z.Lose) {
				z.Lose, result = "", refusal{http.StatusBadGateway, 10000}
			}
			answer := Object{"success": true, "errors": []Object{}, "result": result}
			if refused, is := result.(refusal); is {
				w.WriteHeader(refused.status)
				answer = Object{"success": false, "errors": []Object{{"code": refused.code, "message": "refused by the stand-in"}}}
			}
			_ = json.NewEncoder(w).Encode(answer)
		})
	}
	on("GET /ips", func(*http.Request, Object) any {
		return Object{"ipv4_cidrs": z.Ranges, "ipv6_cidrs": []string{"2400:cb00::/32"}}
	})
	on("GET /zones", func(r *http.Request, _ Object) any {
		if r.FormValue("name") != Domain {
			return []Object{}
		}
		return []Object{{"id": zoneID, "account": Object{"id": accountID}, "plan": Object{"legacy_id": z.Plan}, "name_servers": []string{NameServer}}}
	})
	on("GET ZONE/settings/ssl", func(*http.Request, Object) any { return Object{"value": z.SSL} })
	on("POST ZONE/purge_cache", func(*http.Request, Object) any { return Object{"id": zoneID} })

	on("GET ZONE/dns_records", func(r *http.Request, _ Object) any {
		found := slices.DeleteFunc(slices.Clone(z.Records), func(o Object) bool { return o["name"] != r.FormValue("name") && o["content"] != r.FormValue("content") })
		page, _ := strconv.Atoi(cmp.Or(r.FormValue("page"), "1"))
		size, _ := strconv.Atoi(cmp.Or(r.FormValue("per_page"), "100"))
		return found[min((page-1)*size, len(found)):min(page*size, len(found))]
	})
	on("POST ZONE/dns_records", func(_ *http.Request, record Object) any {
		for _, other := range z.Records {
			pair := fmt.Sprint(other["type"], " ", record["type"])
			if other["name"] == record["name"] && (other["content"] == record["content"] || strings.Contains(pair, "CNAME") && !strings.Contains(pair, "MX")) {
				return refusal{http.StatusBadRequest, 81053}
			}
		}
		z.Records = append(z.Records, withIDs(record)...)
		return record
	})
	on("DELETE ZONE/dns_records/{id}", func(r *http.Request, _ Object) any { return remove(&z.Records, r.PathValue("id")) })

	on("GET ZONE/snippets/snippet_rules", func(*http.Request, Object) any { return z.SnippetRules })
	on("PUT ZONE/snippets/snippet_rules", func(_ *http.Request, body Object) any {
		z.SnippetRules = nil
		for _, rule := range body["rules"].([]any) {
			z.SnippetRules = append(z.SnippetRules, rule.(Object))
		}
		return z.SnippetRules
	})
	upload := func(r *http.Request, _ Object) any {
		var metadata struct {
			Module string `json:"main_module"`
			Assets struct{ JWT string }
		}
		_ = json.Unmarshal([]byte(r.FormValue("metadata")), &metadata)
		code := formFile(r, metadata.Module)
		if strings.Contains(r.URL.Path, "/snippets/") {
			if code = formFile(r, "files"); z.Plan == "free" || len(code) > 32<<10 {
				code = ""
			}
		} else if metadata.Assets.JWT == "completion" {
			code = z.uploaded
		}
		if code == "" {
			return refusal{http.StatusBadRequest, 10021}
		}
		z.Scripts[r.PathValue("name")] = code
		return Object{}
	}
	discard := func(r *http.Request, _ Object) any {
		name := r.PathValue("name")
		if z.Scripts[name] == "" {
			return notFound
		} else if find(z.SnippetRules, "snippet_name", name) >= 0 {
			return refusal{http.StatusBadRequest, 10064}
		}
		delete(z.Scripts, name)
		return nil
	}
	for _, place := range []string{"ZONE/snippets/{name}", "ACCOUNT/workers/scripts/{name}"} {
		on("PUT "+place, upload)
		on("DELETE "+place, discard)
	}
	on("GET ACCOUNT/workers/scripts", func(*http.Request, Object) any {
		var scripts []Object
		for name := range z.Scripts {
			scripts = append(scripts, Object{"id": name})
		}
		return scripts
	})
	var hash string
	on("POST ACCOUNT/workers/scripts/{name}/assets-upload-session", func(_ *http.Request, body Object) any {
		wanted := body["manifest"].(Object)["/index.html"].(Object)["hash"].(string)
		if wanted == hash && z.uploaded != "" {
			return Object{"jwt": "completion", "buckets": [][]string{}}
		}
		hash = wanted
		return Object{"jwt": "session", "buckets": [][]string{{hash}}}
	})
	on("POST ACCOUNT/workers/assets/upload", func(r *http.Request, _ Object) any {
		page, _ := base64.StdEncoding.DecodeString(formFile(r, hash))
		z.uploaded = string(page)
		return Object{"jwt": "completion"}
	})
	on("GET ZONE/workers/routes", func(*http.Request, Object) any { return z.Routes })
	on("POST ZONE/workers/routes", func(_ *http.Request, route Object) any {
		if find(z.Routes, "pattern", route["pattern"]) >= 0 || z.Scripts[route["script"].(string)] == "" {
			return refusal{http.StatusConflict, 10020}
		}
		z.Routes = append(z.Routes, withIDs(route)...)
		return route
	})
	on("DELETE ZONE/workers/routes/{id}", func(r *http.Request, _ Object) any { return remove(&z.Routes, r.PathValue("id")) })

	on("GET ZONE/rulesets/phases/http_request_cache_settings/entrypoint", func(*http.Request, Object) any {
		if z.Ruleset == "" {
			return notFound
		}
		return Object{"id": rulesetID, "name": z.Ruleset, "rules": z.CacheRules}
	})
	on("POST ZONE/rulesets", func(_ *http.Request, set Object) any {
		if z.Ruleset != "" {
			return refusal{http.StatusBadRequest, 20217}
		}
		z.Ruleset, z.CacheRules = set["name"].(string), withIDs(set["rules"].([]any)[0].(Object))
		return set
	})
	on("DELETE ZONE/rulesets/"+rulesetID, func(*http.Request, Object) any {
		z.Ruleset, z.CacheRules = "", nil
		return nil
	})
	on("POST ZONE/rulesets/"+rulesetID+"/rules", func(_ *http.Request, rule Object) any {
		z.CacheRules = append(withIDs(rule), z.CacheRules...)
		return Object{}
	})
	on("DELETE ZONE/rulesets/"+rulesetID+"/rules/{id}", func(r *http.Request, _ Object) any { return remove(&z.CacheRules, r.PathValue("id")) })
	return mux
}
