package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	_ "github.com/emersion/go-message/charset" // mail that is not UTF-8
	"github.com/emersion/go-message/mail"
	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/config"
	"github.com/primetime-cli/primetime/internal/fault"
	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

func (c *cli) mail() *cobra.Command {
	return parent("mail", "Test the relay, and read caught mail",
		&cobra.Command{
			Use: "test [ADDRESS]", Short: "Send a mail from every web node, by default to mail.reports_to",
			Example: "  primetime mail test me@example.com",
			Args:    cobra.MaximumNArgs(1), RunE: c.onFleet(looking, c.testMail),
		},
		&cobra.Command{
			Use: "inbox", Short: "Show the mail that was caught in place of being relayed",
			Args: cobra.NoArgs, RunE: c.onFleet(looking, c.showInbox),
		})
}

func (c *cli) testMail(ctx context.Context, f *fleet.Fleet, args []string) error {
	to := append(args, "")[0]
	if len(args) > 0 && !config.ValidAddress(to) {
		return fault.Usage("%q is not one mail address; write it like ops@example.com", to)
	}
	results := f.TestMail(ctx, to)
	err := c.report(results, func(w io.Writer) {
		for _, result := range results {
			fmt.Fprintf(w, "%s\t%s %s\t%s\n", result.Node, either(result.Sent, "sent to", "FAILED to"), result.To, result.Detail)
		}
	})
	if len(results) == 0 || slices.ContainsFunc(results, func(result fleet.MailResult) bool { return !result.Sent }) {
		return errors.Join(err, errors.New("not every web node can send mail"))
	}
	return err
}

type readableMail struct {
	Received time.Time `json:"received"`
	Node     string    `json:"node"`
	From     string    `json:"from"`
	To       []string  `json:"to"`
	Subject  string    `json:"subject"`
	Body     string    `json:"body"`
}

// readable takes a mail's first text part. Mail too malformed for that is shown as it came.
func readable(caught nodeapi.CaughtMail) readableMail {
	result := readableMail{Received: caught.Received, Node: caught.Node, From: caught.From, To: caught.To, Body: string(caught.Raw)}
	if reader, err := mail.CreateReader(bytes.NewReader(caught.Raw)); err == nil {
		result.Subject, _ = reader.Header.Subject()
		if part, err := reader.NextPart(); err == nil {
			if text, err := io.ReadAll(part.Body); err == nil {
				result.Body = string(text)
			}
		}
	}
	result.Body = strings.TrimSpace(strings.ReplaceAll(result.Body, "\r\n", "\n"))
	return result
}

func (c *cli) showInbox(ctx context.Context, f *fleet.Fleet, _ []string) error {
	all, count := []readableMail{}, 0
	err := f.Inbox(ctx, func(caught nodeapi.CaughtMail) (err error) {
		m := readable(caught)
		if count++; c.json {
			all = append(all, m)
			return nil
		}
		text := fmt.Sprintf("From:    %s\nTo:      %s\nDate:    %s, from %s\nSubject: %s\n\n    %s\n\n",
			m.From, strings.Join(m.To, ", "), m.Received.Local().Format(time.DateTime), m.Node, m.Subject, strings.ReplaceAll(m.Body, "\n", "\n    "))
		_, err = io.WriteString(c.out, strings.ReplaceAll(text, "\x1b", "^[")) // visitors write some of this text
		return err
	})
	if err != nil {
		return err
	}
	return c.reportLine(all, "%s caught.", plural(count, "mail"))
}
