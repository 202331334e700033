//go:build !linux

package main

import (
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/stacks"
)

func localPlatform() (stacks.Platform, error) {
	return nil, fault.Usage("the local provider and `image export` need Linux; use a Linux virtual machine, or another provider.kind")
}

func platformVariables() []string { return nil }

func platformCommands() []*cobra.Command { return nil }
