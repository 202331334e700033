package cloudflaretest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"

	"github.com/primetime-cli/primetime/internal/spectest"
)

func validated(t *testing.T, api http.Handler) http.Handler {
	openapi3filter.RegisterBodyDecoder("application/javascript", openapi3filter.FileBodyDecoder)
	return spectest.OpenAPI{
		File: "cloudflare.openapi.json", Base: "/client/v4", Mend: mend,
		Undescribed: func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/assets") }, // newer than the description
		// The description gives a Worker's parts a placeholder for a name.
		Opaque: func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/workers/scripts/") },
	}.Check(t, api)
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
