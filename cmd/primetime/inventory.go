package main

import (
	"context"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v4"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/shell"
)

type ansibleGroup struct {
	Vars     map[string]string            `json:"vars,omitempty" yaml:"vars,omitempty"`
	Hosts    map[string]map[string]string `json:"hosts,omitempty" yaml:"hosts,omitempty"`
	Children map[string]ansibleGroup      `json:"children,omitempty" yaml:"children,omitempty"`
}

func (c *cli) inventory() *cobra.Command {
	return &cobra.Command{
		Use: "inventory", Short: "Print an Ansible inventory, with a group for each role", Args: cobra.NoArgs,
		Long: "Print an Ansible inventory, with a group for each role and the host keys pinned. Print it again after nodes are\n" +
			"added or replaced. Most modules need python3 in app.packages. What Ansible changes, a new clone will lack.",
		Example: "  primetime inventory > fleet.yml\n  ansible -i fleet.yml web -m ping",
		RunE: c.onFleet(looking, func(_ context.Context, f *fleet.Fleet, _ []string) error {
			text, err := c.sshConfigOf(f)
			if err != nil {
				return err
			}
			path, err := f.KeepSSHConfig(text)
			if err != nil {
				return err
			}
			all := ansibleGroup{Vars: map[string]string{"ansible_ssh_common_args": shell.Join("-F", path)}, Children: map[string]ansibleGroup{}}
			for _, machine := range f.Inventory().Machines {
				if all.Children[machine.Label()].Hosts == nil {
					all.Children[machine.Label()] = ansibleGroup{Hosts: map[string]map[string]string{}}
				}
				all.Children[machine.Label()].Hosts[machine.Name] = map[string]string{"private_address": machine.Address}
			}
			inventory := map[string]ansibleGroup{"all": all}
			if c.json {
				return c.report(inventory, nil)
			}
			return yaml.NewEncoder(c.out).Encode(inventory)
		}),
	}
}
