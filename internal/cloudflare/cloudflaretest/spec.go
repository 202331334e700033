package cloudflaretest

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/gorillamux"
)

// validated checks each request against Cloudflare's OpenAPI description, if $SPECS names a folder that has it.
func validated(t *testing.T, api http.Handler) http.Handler {
	dir := os.Getenv("SPECS")
	if dir == "" {
		return api
	}
	spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(dir, "cloudflare.openapi.json"))
	if err != nil {
		t.Fatal(err)
	}
	spec.Servers = openapi3.Servers{{URL: "/client/v4"}}
	openapi3filter.RegisterBodyDecoder("application/javascript", openapi3filter.FileBodyDecoder)
	mend(spec.Components)
	router, err := gorillamux.NewRouter(spec)
	if err != nil {
		t.Fatal(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		route, parameters, err := router.FindRoute(r)
		if err == nil {
			err = openapi3filter.ValidateRequest(r.Context(), &openapi3filter.RequestValidationInput{
				Request: r, PathParams: parameters, Route: route, Options: &openapi3filter.Options{
					AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true,
					// The description gives a Worker's parts a placeholder for a name.
					ExcludeRequestBody: strings.Contains(r.URL.Path, "/workers/scripts/"),
				},
			})
		}
		if err != nil && !strings.Contains(r.URL.Path, "/assets") { // those calls are newer than the description
			t.Errorf("%s %s breaks the spec: %.1500s", r.Method, r.URL, err)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		api.ServeHTTP(w, r)
	})
}

// mend corrects faults by which the description would refuse Cloudflare's own examples.
func mend(components *openapi3.Components) {
	schemas := components.Schemas
	// Ids are marked read-only where the validator does not look.
	schemas["rulesets_Ruleset"].Value.Required, schemas["rulesets_Rule"].Value.Required = nil, nil
	schemas["rulesets_RuleAction"].Value.Pattern = "^[a-z_]+$" // its own actions have underscores
	position := components.RequestBodies["rulesets_Rule"].Value.Content["application/json"].Schema.Value.AllOf[1].Value.Properties["position"].Value
	position.AnyOf, position.OneOf = position.OneOf, nil // any position fits all three
	for _, part := range schemas["rulesets_SetCacheSettingsRule"].Value.AllOf {
		if parameters := part.Value.Properties["action_parameters"]; parameters != nil && parameters.Value.Properties["edge_ttl"] != nil {
			parameters.Value.Properties["edge_ttl"].Value.Required = []string{"mode"} // the API refuses a default that it would not use
		}
	}
}
