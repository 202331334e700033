package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
)

func (c *cli) tls() *cobra.Command {
	return parent("tls", "The site's certificate",
		&cobra.Command{Use: "status", Short: "Show what each balancer serves", Args: cobra.NoArgs, RunE: c.onFleet(looking, c.reportCertificates)},
		&cobra.Command{Use: "renew", Short: "Order a new certificate now", Args: cobra.NoArgs, RunE: c.onFleet(acting, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			if err := f.Renew(ctx); err != nil {
				return err
			}
			return c.reportCertificates(ctx, f, nil)
		})})
}

func (c *cli) reportCertificates(ctx context.Context, f *fleet.Fleet, _ []string) error {
	served, err := f.Certificates(ctx)
	if err != nil {
		return err
	}
	return c.report(served, func(w io.Writer) {
		fmt.Fprintln(w, "BALANCER\tNAMES\tISSUER\tEXPIRES")
		var problems []string
		for _, name := range slices.Sorted(maps.Keys(served)) {
			certificate := served[name]
			switch {
			case certificate == nil:
				fmt.Fprintf(w, "%s\tno answer\t\t\n", name)
				continue
			case certificate.Missing:
				fmt.Fprintf(w, "%s\tnone yet\t\t\n", name)
			default:
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", name, strings.Join(certificate.Names, ", "), certificate.Issuer, certificate.Expires.UTC().Format(time.DateOnly))
			}
			if certificate.Problem != "" {
				problems = append(problems, fmt.Sprintf("\nThe last order, on %s, failed: %s\n", name, certificate.Problem))
			}
		}
		fmt.Fprint(w, strings.Join(problems, ""))
	})
}
