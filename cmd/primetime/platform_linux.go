package main

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/store"
	"github.com/primetime-cli/primetime/stacks"
	"github.com/primetime-cli/primetime/stacks/local"
)

// localPlatform does not return to a user who can become root: the command starts again under sudo.
func localPlatform() (stacks.Platform, error) {
	if os.Geteuid() == 0 {
		return local.Open, nil
	}
	refusal := errors.New("the local provider needs root; run this command with sudo")
	sudo, err := exec.LookPath("sudo")
	if err != nil {
		return nil, refusal
	}
	// With no terminal to ask on, sudo must need no password.
	if terminal, err := os.Open("/dev/tty"); err == nil {
		terminal.Close()
	} else if exec.Command(sudo, "--non-interactive", "true").Run() != nil {
		return nil, refusal
	}
	self, err := selfCommand()
	if err != nil {
		return nil, err
	}
	args := []string{sudo, "--prompt=The local provider needs root. Password for %p: "}
	for _, secret := range []string{config.TokenVariable, config.StateAccessVariable, config.StateSecretVariable, store.KeyVariable, "MYSQL_PWD"} {
		if os.Getenv(secret) != "" {
			args = append(args, "--preserve-env="+secret)
		}
	}
	return nil, syscall.Exec(sudo, slices.Concat(args, []string{"--"}, self, os.Args[1:]), os.Environ())
}

// platformVariables must survive sudo and OpenSSH.
func platformVariables() []string { return []string{local.RootVariable} }

func platformCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: local.GatewayCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			signal.Reset()
			return local.RunGateway(args[0])
		},
	}}
}
