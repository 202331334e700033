// Package digitalocean drives DigitalOcean.
package digitalocean

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"
	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/version"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

type driver struct {
	api    *godo.Client
	region string
	owner  stacks.Owner

	keys cloud.Memo[struct{}, []godo.Key]
	// Prepare sets these.
	key *godo.Key
	vpc *godo.VPC
}

// Open calls nothing yet.
func Open(settings config.Provider, owner stacks.Owner) cloud.Driver {
	token, err := findToken()
	// The limits are 250 and 12. The rest is left for a colleague's `status`, and for delays on the way.
	all, reserving := &cloud.Window{Count: 240, Length: 61 * time.Second}, &cloud.Window{Count: 11, Length: 61 * time.Second}
	pacing := cloud.Pacing{Refill: time.Hour / 5000, Unusable: err, Spent: hourSpent, Wait: func(request *http.Request) error {
		if request.Method == http.MethodPost && request.URL.Path == "/v2/reserved_ips" {
			if err := reserving.Wait(request.Context()); err != nil {
				return err
			}
		}
		return all.Wait(request.Context())
	}}
	api, err := godo.New(pacing.Client(), godo.SetBaseURL(cmp.Or(os.Getenv("DIGITALOCEAN_API_URL"), "https://api.digitalocean.com/")),
		godo.SetUserAgent("primetime/"+version.Primetime), godo.SetRequestHeaders(map[string]string{"Authorization": "Bearer " + token}))
	if err != nil {
		api = godo.NewClient(cloud.Pacing{Unusable: fmt.Errorf("DIGITALOCEAN_API_URL: %w", err)}.Client())
	}
	return &driver{api: api, region: settings.Region, owner: owner}
}

// hourSpent tells the hour's limit from the minute's, which alone comes with Retry-After. Each call counts for a
// whole hour, so the wait can be most of one.
func hourSpent(header http.Header) error {
	seconds, err := strconv.ParseInt(header.Get("RateLimit-Reset"), 10, 64)
	if reset := time.Unix(seconds, 0); err == nil && header.Get("Retry-After") == "" && time.Until(reset) > 20*time.Second {
		return fmt.Errorf("the DigitalOcean token has made its 5,000 calls for the hour, and gets none before %s; wait, or use another token", reset.Format("15:04 MST"))
	}
	return nil
}

// findToken looks where doctl and Terraform do.
func findToken() (string, error) {
	if token := strings.TrimSpace(cmp.Or(os.Getenv("DIGITALOCEAN_TOKEN"), os.Getenv("DIGITALOCEAN_ACCESS_TOKEN"))); token != "" {
		return token, nil
	}
	var file struct {
		Token    string            `yaml:"access-token"`
		Context  string            `yaml:"context"`
		Contexts map[string]string `yaml:"auth-contexts"`
	}
	dir, _ := os.UserConfigDir()
	path := cmp.Or(os.Getenv("DIGITALOCEAN_CONFIG"), filepath.Join(dir, "doctl", "config.yaml"))
	if text, err := os.ReadFile(path); err == nil && yaml.Unmarshal(text, &file) != nil {
		return "", fmt.Errorf("%s is not a config that doctl wrote; mend it, or set DIGITALOCEAN_TOKEN", path) // the cause could quote a token
	}
	if name := strings.ToLower(cmp.Or(os.Getenv("DIGITALOCEAN_CONTEXT"), file.Context, "default")); name != "default" {
		file.Token = file.Contexts[name]
	}
	if file.Token == "" {
		return "", errors.New("there is no DigitalOcean token; set DIGITALOCEAN_TOKEN, or run `doctl auth init`")
	}
	return file.Token, nil
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*godo.ErrorResponse](err); ok {
		return answer.Response.StatusCode
	}
	return 0
}

// DigitalOcean gives one status to every request that it cannot carry out, so only the words tell them apart.
var (
	overQuota = regexp.MustCompile(`(?i)exceed.*limit|limit.*(exceeded|reached)`)
	soldOut   = regexp.MustCompile(`(?i)not available|unavailable`)
	occupied  = regexp.MustCompile(`(?i)members|default VPC`)
	passing   = regexp.MustCompile(`(?i)pending event|blocking event|already|in progress|locked|invalid key identifiers`)
)

// judge marks the errors that no repeat can cure, and adds their remedy.
func judge(err error) error {
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized:
		return cloud.Refuse("the DigitalOcean token is refused as wrong or expired: %w; set DIGITALOCEAN_TOKEN to a new one", err)
	case status == http.StatusForbidden && !occupied.MatchString(err.Error()):
		return cloud.Refuse("the DigitalOcean token is refused: %w; give it the scopes that the manual lists", err)
	case status != http.StatusUnprocessableEntity && status != http.StatusBadRequest || passing.MatchString(err.Error()):
		return cloud.Trouble("DigitalOcean", err)
	case overQuota.MatchString(err.Error()):
		return cloud.Refuse("the DigitalOcean account's quota is used up: %w; ask for more in the team's settings, or use fewer and larger nodes", err)
	case soldOut.MatchString(err.Error()):
		return cloud.Refuse("this is sold out at DigitalOcean: %w; choose another size", err)
	}
	return cloud.Refuse("refused by DigitalOcean: %w", err)
}

func removed(_ *godo.Response, err error) error {
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return judge(err)
}

// every reads all the pages of a list.
func every[T any](ctx context.Context, list func(context.Context, *godo.ListOptions) ([]T, *godo.Response, error)) (all []T, err error) {
	for options := (&godo.ListOptions{Page: 1, PerPage: 200}); ; options.Page++ {
		page, response, err := list(ctx, options)
		if err != nil {
			return nil, judge(err)
		}
		if all = append(all, page...); response.Links == nil || response.Links.IsLastPage() {
			return all, nil
		}
	}
}

func (*driver) Traits() cloud.Traits {
	// One call can make ten Droplets, but they could not each be told which host key is theirs.
	return cloud.Traits{Name: "DigitalOcean", NetworkLimit: 4000, Batch: 1, Zones: 1}
}

func (d *driver) Sizes(ctx context.Context, _ string) (sizes []cloud.Size, err error) {
	found, err := every(ctx, d.api.Sizes.List)
	for _, size := range found {
		if size.GPUInfo == nil {
			sizes = append(sizes, cloud.Size{
				Name: size.Slug, CPUs: size.Vcpus, MemoryMB: size.Memory, DiskGB: size.Disk, Hourly: size.PriceHourly,
				SoldOut: !size.Available || !slices.Contains(size.Regions, d.region),
			})
		}
	}
	slices.SortStableFunc(sizes, func(a, b cloud.Size) int { return cmp.Compare(a.Hourly, b.Hourly) })
	return sizes, err
}

// Price has nothing for a reserved address, which is free while it is assigned.
func (*driver) Price(_ context.Context, size cloud.Size, _ bool) (stacks.Price, error) {
	return stacks.Price{Hourly: size.Hourly, Currency: "USD", Unit: time.Second}, nil
}

func (d *driver) CheckQuota(ctx context.Context, demand cloud.Demand) error {
	const remedy = "ask for more in the team's settings, or use fewer and larger nodes"
	account, _, err := d.api.Account.Get(ctx)
	if err != nil {
		return judge(err)
	}
	_, droplets, err := d.api.Droplets.List(ctx, &godo.ListOptions{PerPage: 1})
	if err != nil {
		return judge(err)
	}
	if droplets.Meta != nil && droplets.Meta.Total+len(demand.Sizes) > account.DropletLimit {
		return cloud.Refuse("the DigitalOcean account's quota is %d Droplets; it has %d, and this adds %d; %s", account.DropletLimit, droplets.Meta.Total, len(demand.Sizes), remedy)
	}
	if demand.Addresses <= 0 {
		return nil
	}
	held, err := every(ctx, d.api.ReservedIPs.List)
	if limit := max(account.ReservedIPLimit, account.FloatingIPLimit); err == nil && len(held)+demand.Addresses > limit {
		return cloud.Refuse("the DigitalOcean account's quota is %d reserved IPs; it has %d, and the balancers need %d more; %s", limit, len(held), demand.Addresses, remedy)
	}
	return err
}
