package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/store"
)

func (c *cli) ssh() *cobra.Command {
	return &cobra.Command{
		Use: "ssh NODE [-- COMMAND...]", Short: "Open a root shell on a node", Args: cobra.MinimumNArgs(1),
		Example: "  primetime ssh web-1\n  primetime ssh db-1 -- top",
		RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			machine, err := f.Node(args[0])
			if err != nil {
				return err
			}
			return passThrough(machine.Name, f.Host(machine.Name).Attach(ctx, commandLine(args[1:])))
		}),
	}
}

func (c *cli) sshConfig() *cobra.Command {
	return &cobra.Command{
		Use: "ssh-config", Short: "Print a config that lets OpenSSH, scp and rsync reach the nodes", Args: cobra.NoArgs,
		Long:    "Print a config for OpenSSH, scp and rsync, with the host keys pinned. Print it again after nodes are added or replaced.",
		Example: "  primetime ssh-config > fleet.ssh\n  ssh -F fleet.ssh shop-web-1",
		RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			text, err := c.sshConfigOf(f)
			if err == nil {
				_, err = io.WriteString(c.out, text)
			}
			return err
		}),
	}
}

func (c *cli) sshConfigOf(f *fleet.Fleet) (string, error) {
	self, err := c.selfOnFleet()
	if err != nil {
		return "", err
	}
	return f.SSHConfig(append(self, "ssh-proxy"))
}

func (c *cli) sshProxy() *cobra.Command {
	return &cobra.Command{
		Use: "ssh-proxy NODE", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: c.onFleet(looking, func(ctx context.Context, f *fleet.Fleet, args []string) error {
			conn, err := f.DialSSH(ctx, args[0])
			if err != nil {
				return err
			}
			ended := make(chan struct{}, 2)
			pipe := func(to io.Writer, from io.Reader) {
				_, _ = io.Copy(to, from) // OpenSSH reports a broken connection itself
				ended <- struct{}{}
			}
			go pipe(conn, os.Stdin)
			go pipe(os.Stdout, conn)
			select {
			case <-ended:
			case <-ctx.Done():
			}
			return conn.Close()
		}),
	}
}

// selfCommand starts this program so that it finds the same keys and images, whoever runs it.
func selfCommand() ([]string, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	home, err := store.Home()
	command := []string{"env", store.HomeVariable + "=" + home}
	for _, name := range platformVariables() {
		if value := os.Getenv(name); value != "" {
			command = append(command, name+"="+value)
		}
	}
	return append(command, self), err
}

// selfOnFleet also finds the same fleet, from any folder.
func (c *cli) selfOnFleet() ([]string, error) {
	self, err := selfCommand()
	file, fileErr := filepath.Abs(c.file)
	return append(self, "--file", file, "--environment", c.environment), cmp.Or(err, fileErr)
}
