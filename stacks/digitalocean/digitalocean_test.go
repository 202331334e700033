package digitalocean

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

func TestASpentHourStopsAtOnceAndSaysUntilWhen(t *testing.T) {
	calls, reset := 0, time.Now().Add(40*time.Minute)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls++
		w.Header().Set("RateLimit-Reset", fmt.Sprint(reset.Unix()))
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer api.Close()
	t.Setenv("DIGITALOCEAN_TOKEN", "token")
	t.Setenv("DIGITALOCEAN_API_URL", api.URL)
	_, err := Open(config.Provider{Region: "nyc3"}, stacks.Owner{}).Namesakes(t.Context())
	if !errors.As(err, new(cloud.Refusal)) || !strings.Contains(err.Error(), reset.Format("15:04")) || calls != 1 {
		t.Errorf("after %d calls: %v", calls, err)
	}
}
