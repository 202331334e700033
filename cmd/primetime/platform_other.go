//go:build !linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/stacks"
)

func platform(config.ProviderKind) (stacks.Platform, error) {
	return nil, fault.Usage("the local provider needs Linux; run Primetime in a Linux virtual machine")
}

func platformVariables() []string { return nil }

func platformCommands() []*cobra.Command { return nil }
