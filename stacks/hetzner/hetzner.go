// Package hetzner drives Hetzner Cloud.
package hetzner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/version"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/cloud"
)

type driver struct {
	api      *hcloud.Client
	location string
	owner    stacks.Owner

	pricing cloud.Memo[struct{}, hcloud.Pricing]
	groups  cloud.Memo[string, *hcloud.PlacementGroup]
	// creations has the last accepted creation of each server, by name.
	creations sync.Map
	// Prepare sets these.
	key         *hcloud.SSHKey
	network     *hcloud.Network
	all, public *hcloud.Firewall
}

// Open calls nothing yet.
func Open(settings config.Provider, owner stacks.Owner) cloud.Driver {
	token, err := findToken()
	return &driver{location: settings.Region, owner: owner, api: hcloud.NewClient(
		hcloud.WithToken(token), hcloud.WithEndpoint(cmp.Or(os.Getenv("HCLOUD_ENDPOINT"), hcloud.Endpoint)), hcloud.WithApplication("primetime", version.Primetime),
		hcloud.WithHTTPClient(cloud.Pacing{Refill: time.Second, Unusable: err}.Client()), hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
	)}
}

// findToken looks where the hcloud command does.
func findToken() (string, error) {
	if token := strings.TrimSpace(os.Getenv("HCLOUD_TOKEN")); token != "" {
		return token, nil
	}
	type account struct{ Name, Token string }
	var file struct {
		Active   string `toml:"active_context"`
		Contexts []account
	}
	home, _ := os.UserHomeDir()
	path := cmp.Or(os.Getenv("HCLOUD_CONFIG"), filepath.Join(home, ".config", "hcloud", "cli.toml"))
	if _, err := toml.DecodeFile(path, &file); err != nil && !errors.Is(err, os.ErrNotExist) {
		return "", fmt.Errorf("%s is not a config that hcloud wrote; mend it, or set HCLOUD_TOKEN", path) // the cause could quote a token
	}
	if active := cloud.First(file.Contexts, func(a account) bool { return a.Name == cmp.Or(os.Getenv("HCLOUD_CONTEXT"), file.Active) }); active != nil {
		return active.Token, nil
	}
	if name := os.Getenv("HCLOUD_CONTEXT"); name != "" {
		return "", fmt.Errorf("%s has no context named %s; correct HCLOUD_CONTEXT", path, name)
	}
	return "", errors.New("there is no Hetzner token; set HCLOUD_TOKEN, or run `hcloud context create`")
}

// judge marks the errors that no repeat can cure, and adds their remedy.
func judge(err error) error {
	switch {
	case hcloud.IsError(err, hcloud.ErrorCodeResourceLimitExceeded):
		return cloud.Refuse("the Hetzner account's quota is used up: %w; ask for more under Limits in its console, or use fewer and larger nodes", err)
	case hcloud.IsError(err, hcloud.ErrorCodeResourceUnavailable, hcloud.ErrorCodePlacementError):
		return cloud.Refuse("this size is sold out at Hetzner, or its location is full: %w; choose another size, and if none works, try later, or run `primetime down` and choose another provider.region", err)
	case hcloud.IsError(err, hcloud.ErrorCodeUnauthorized, hcloud.ErrorCodeForbidden, "token_readonly"):
		return cloud.Refuse("the Hetzner token is refused: %w; use a Read & Write token of the fleet's project", err)
	case hcloud.IsError(err, hcloud.ErrorCodeInvalidInput, hcloud.ErrorCodeProtected, hcloud.ErrorCodeInvalidServerType):
		return cloud.Refuse("refused by Hetzner: %w", err)
	}
	return cloud.Trouble("Hetzner", err)
}

func removed(_ *hcloud.Response, err error) error {
	if hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
		return nil
	}
	return judge(err)
}

func (d *driver) ours() hcloud.ListOpts {
	return hcloud.ListOpts{LabelSelector: cloud.FleetLabel + "=" + d.owner.ID, PerPage: 50}
}

func text(id int64) string { return strconv.FormatInt(id, 10) }

func number(id string) int64 {
	parsed, _ := strconv.ParseInt(id, 10, 64) // text made it
	return parsed
}

func amount(price string) float64 {
	parsed, _ := strconv.ParseFloat(price, 64)
	return parsed
}

func (*driver) Traits() cloud.Traits {
	return cloud.Traits{Name: "Hetzner", NetworkLimit: 100, Batch: 1, Zones: 1, Routed: true}
}

func (d *driver) Sizes(ctx context.Context, _ string) (sizes []cloud.Size, err error) {
	types, err := d.api.ServerType.All(ctx)
	for _, kind := range types {
		here := cloud.First(kind.Locations, func(l hcloud.ServerTypeLocation) bool { return l.Location.Name == d.location })
		price := cloud.First(kind.Pricings, func(p hcloud.ServerTypeLocationPricing) bool { return p.Location.Name == d.location })
		if here != nil && price != nil && kind.Architecture == hcloud.ArchitectureX86 {
			sizes = append(sizes, cloud.Size{
				Name: kind.Name, CPUs: kind.Cores, MemoryMB: int(kind.Memory * 1024), DiskGB: kind.Disk, Hourly: amount(price.Hourly.Net),
				SoldOut: !here.Available || here.IsDeprecated() && here.UnavailableAfter().Before(time.Now()),
			})
		}
	}
	slices.SortStableFunc(sizes, func(a, b cloud.Size) int { return cmp.Compare(a.Hourly, b.Hourly) })
	return sizes, judge(err)
}

func (d *driver) Price(ctx context.Context, size cloud.Size, floating bool) (stacks.Price, error) {
	const hoursInMonth = 730
	pricing, err := d.pricing.Get(ctx, struct{}{}, func() (hcloud.Pricing, error) {
		pricing, _, err := d.api.Pricing.Get(ctx)
		return pricing, judge(err)
	})
	price := stacks.Price{Hourly: size.Hourly, Currency: pricing.Currency, Unit: time.Hour}
	for _, kind := range pricing.PrimaryIPs {
		if here := cloud.First(kind.Pricings, func(p hcloud.PrimaryIPTypePricing) bool { return p.Location == d.location }); here != nil && kind.Type == "ipv4" {
			price.Hourly += amount(here.Hourly.Net)
		}
	}
	for _, kind := range pricing.FloatingIPs {
		here := cloud.First(kind.Pricings, func(p hcloud.FloatingIPTypeLocationPricing) bool { return p.Location.Name == d.location })
		if here != nil && floating && kind.Type == hcloud.FloatingIPTypeIPv4 {
			price.Hourly += amount(here.Monthly.Net) / hoursInMonth
		}
	}
	return price, err
}

// CheckQuota has nothing to ask: Hetzner publishes no quota.
func (*driver) CheckQuota(context.Context, cloud.Demand) error { return nil }
