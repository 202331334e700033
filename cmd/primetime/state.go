package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) state() *cobra.Command {
	return parent("state", "Share the fleet with a colleague, or rebuild its lost state",
		&cobra.Command{
			Use: "key", Short: "Print the key to the fleet's state, which opens every node and secret", Args: cobra.NoArgs,
			Example: "  primetime state key > ~/shop.key",
			RunE: c.onFleet(acting, func(_ context.Context, f *fleet.Fleet, _ []string) error {
				return c.reportLine(struct {
					Key string `json:"key"`
				}{f.Key()}, "%s", f.Key())
			}),
		},
		&cobra.Command{
			Use: "join", Short: "Keep a colleague's key, read from standard input", Args: cobra.NoArgs,
			Example: "  primetime state join < ~/shop.key", RunE: c.join,
		},
		&cobra.Command{
			Use: "recover", Short: "Rebuild lost state from the provider, or move it to its bucket, and change no node", Args: cobra.NoArgs,
			RunE: c.onFleet(changing, func(_ context.Context, f *fleet.Fleet, _ []string) error {
				nodes := len(f.Inventory().Machines)
				return c.reportLine(struct {
					Place string `json:"place"`
					Nodes int    `json:"nodes"`
				}{f.StatePlace(), nodes}, "The state of %s is in %s, and has %s.", f.Name(), f.StatePlace(), plural(nodes, "node"))
			}),
		})
}

func (c *cli) join(command *cobra.Command, _ []string) error {
	access, err := c.access(command, looking)
	if err != nil {
		return err
	}
	if onTerminal() {
		return fault.Usage("give the key on standard input: primetime state join < FILE")
	}
	key, err := io.ReadAll(io.LimitReader(os.Stdin, 1024))
	if err == nil {
		err = fleet.Join(access.Location, string(key))
	}
	if err != nil {
		return err
	}
	return c.reportLine(struct {
		Name string `json:"name"`
	}{access.Location.Name}, "You can now operate %s.", access.Location.Name)
}
