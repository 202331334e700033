package main

import (
	"path/filepath"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/aws"
	"github.com/primetime-cli/primetime/stacks/cloud"
	"github.com/primetime-cli/primetime/stacks/digitalocean"
	"github.com/primetime-cli/primetime/stacks/hetzner"
	"github.com/primetime-cli/primetime/stacks/hosts"
)

func (c *cli) platform(settings config.Provider) (stacks.Platform, error) {
	switch settings.Kind {
	case config.Hetzner:
		return cloud.Platform(settings, hetzner.Open), nil
	case config.DigitalOcean:
		return cloud.Platform(settings, digitalocean.Open), nil
	case config.AWS:
		return cloud.Platform(settings, aws.Open), nil
	case config.Hosts:
		if settings.SSHConfig != "" && !filepath.IsAbs(settings.SSHConfig) {
			settings.SSHConfig = filepath.Join(filepath.Dir(c.file), settings.SSHConfig)
		}
		return hosts.Platform(settings), nil
	default:
		return localPlatform()
	}
}
