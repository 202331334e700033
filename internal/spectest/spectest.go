// Package spectest holds stand-ins to their vendors' own descriptions, which are kept outside the project.
package spectest

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/gorillamux"
)

// Path returns a description's file in $SPECS, or "" if that is not set.
func Path(name string) string {
	if os.Getenv("SPECS") == "" {
		return ""
	}
	return filepath.Join(os.Getenv("SPECS"), name)
}

// OpenAPI says how an API is checked.
type OpenAPI struct {
	File, Base string
	// Mend corrects the description's known faults.
	Mend func(*openapi3.Components)
	// Undescribed calls are not checked at all, and Opaque ones not in their body.
	Undescribed, Opaque func(*http.Request) bool
	Responses           bool
}

// Check fails the test on any request, and if asked any response, that the description does not allow.
func (o OpenAPI) Check(t *testing.T, api http.Handler) http.Handler {
	if Path(o.File) == "" {
		return api
	}
	spec, err := openapi3.NewLoader().LoadFromFile(Path(o.File))
	if err != nil {
		t.Fatal(err)
	}
	spec.Servers = openapi3.Servers{{URL: o.Base}}
	o.Mend(spec.Components)
	for _, path := range spec.Paths.Map() {
		for _, operation := range path.Operations() {
			for status, response := range operation.Responses.Map() {
				operation.Responses.Set(strings.Replace(status, "xx", "XX", 1), response) // as the standard spells a range
			}
		}
	}
	router, err := gorillamux.NewRouter(spec)
	if err != nil {
		t.Fatal(err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.Undescribed != nil && o.Undescribed(r) {
			api.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		route, parameters, err := router.FindRoute(r)
		request := &openapi3filter.RequestValidationInput{Request: r, PathParams: parameters, Route: route, Options: &openapi3filter.Options{
			AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true, IncludeResponseStatus: true,
			ExcludeRequestBody: o.Opaque != nil && o.Opaque(r),
		}}
		if err == nil {
			err = openapi3filter.ValidateRequest(r.Context(), request)
		}
		if r.Body = io.NopCloser(bytes.NewReader(body)); err != nil || !o.Responses {
			if err != nil {
				t.Errorf("%s %s breaks the spec: %.1500s", r.Method, r.URL, err)
			}
			api.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		maps.Copy(answer.Header(), w.Header())
		api.ServeHTTP(answer, r)
		err = openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: request, Status: answer.Code, Header: answer.Header(), Body: io.NopCloser(bytes.NewReader(answer.Body.Bytes())), Options: request.Options,
		})
		if err != nil {
			t.Errorf("the answer to %s %s breaks the spec: %.1500s", r.Method, r.URL, err)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}
