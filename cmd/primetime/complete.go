package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/health"
	"github.com/primetime-cli/primetime/runbooks"
)

var placeholders = regexp.MustCompile(`\b(NODE|ROLE|SUBJECT|RUNBOOK)`)

// addCompletions goes by each command's own usage, so that a new command completes without being told to.
func (c *cli) addCompletions(command *cobra.Command) {
	if words := strings.Fields(command.Use); len(words) > 1 && placeholders.MatchString(words[1]) {
		command.ValidArgsFunction = func(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 && !strings.HasSuffix(words[1], "...") {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return c.candidates(command, words[1]), cobra.ShellCompDirectiveNoFileComp
		}
	} else if len(words) == 1 {
		command.ValidArgsFunction = cobra.NoFileCompletions
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(flag); placeholders.MatchString(placeholder) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) { // the flag exists
				return c.candidates(command, placeholder), cobra.ShellCompDirectiveNoFileComp
			})
		}
	})
	for _, child := range command.Commands() {
		c.addCompletions(child)
	}
}

// candidates says nothing of errors, which would garble the line that is being typed.
func (c *cli) candidates(command *cobra.Command, placeholder string) (names []string) {
	offer := func(kind, name string) {
		if strings.Contains(placeholder, kind) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	books, _ := runbooks.All(filepath.Dir(c.file))
	for _, book := range books {
		offer("RUNBOOK", cobra.CompletionWithDesc(book.Name, book.Title))
	}
	for _, subject := range health.Subjects() {
		offer("SUBJECT", string(subject))
	}
	if access, err := c.access(command, looking); err == nil && strings.Contains(placeholder, "NODE") {
		nodes, _ := fleet.Roster(access.Location)
		for _, node := range nodes {
			offer("ROLE", "all")
			offer("ROLE", node.Label())
			offer("NODE", node.Name)
			offer("NODE", strings.TrimPrefix(node.Name, access.Location.Name+"-"))
		}
	}
	return names
}
