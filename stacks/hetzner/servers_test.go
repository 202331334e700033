package hetzner

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/topology"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

func TestACreationThatFailsLateIsTriedOutsideItsGroupAndThenExplained(t *testing.T) {
	var grouped []bool
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			grouped = append(grouped, strings.Contains(string(body), "placement_group"))
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, map[string]string{
			"/placement_groups": `{"placement_groups": [{"id": 5}]}`,
			"/servers":          `{"server": {"id": 1}, "action": {"id": 7, "status": "running"}}`,
			"/actions/7":        `{"action": {"id": 7, "status": "error", "error": {"code": "resource_unavailable", "message": "error during placement"}}}`,
		}[r.URL.Path])
	}))
	defer api.Close()
	t.Setenv("HCLOUD_TOKEN", "token")
	t.Setenv("HCLOUD_ENDPOINT", api.URL)
	d := Open(config.Provider{Region: "fsn1"}, stacks.Owner{}).(*driver)
	d.key, d.network, d.all = &hcloud.SSHKey{ID: 1}, &hcloud.Network{ID: 2}, &hcloud.Firewall{ID: 3}
	launch := func() error {
		return d.Launch(t.Context(), cloud.Order{Names: []string{"one"}, Size: "cx23", First: topology.Group{Role: topology.Web}.Node("shop", 1)})
	}
	accepted, last := errors.Join(launch(), launch()), launch()
	if accepted != nil || fmt.Sprint(grouped) != "[true false]" || !errors.As(last, new(cloud.Refusal)) || !strings.Contains(last.Error(), "error during placement") {
		t.Errorf("launches in a group: %v; the first two: %v; the third: %v", grouped, accepted, last)
	}
}
