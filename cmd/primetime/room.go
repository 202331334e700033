package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/primetime-cli/primetime/internal/fleet"
	"github.com/primetime-cli/primetime/internal/room"
)

func (c *cli) room() *cobra.Command {
	verb := func(use, short string, change room.Change) *cobra.Command {
		level := acting
		if change == nil {
			level = looking
		}
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: c.onFleet(level, func(ctx context.Context, f *fleet.Fleet, _ []string) error {
			now, err := f.Room(ctx, change)
			if err != nil {
				return err
			}
			return c.report(now, func(w io.Writer) { printRoom(w, now) })
		})}
	}
	var rate room.Rate
	setRate := verb("rate RATE", "Change how fast visitors are let in, until the config's rate changes", func(orders *room.Orders, terms room.Terms) {
		room.Pacing(rate)(orders, terms)
	})
	setRate.Example = "  primetime room rate 900/m"
	setRate.Args = cobra.MatchAll(cobra.ExactArgs(1), func(_ *cobra.Command, args []string) error { return rate.UnmarshalText([]byte(args[0])) })
	var early bool
	resume := verb("resume", "Let visitors in again", func(orders *room.Orders, terms room.Terms) {
		if orders.Halt = ""; early {
			orders.Replaces.Opens = terms.Opens
		}
	})
	resume.Example = "  primetime room resume --now"
	resume.Flags().BoolVar(&early, "now", false, "do not wait for waiting_room.opens")
	return parent("room", "Watch and steer the waiting room",
		verb("status", "Show the line", nil), setRate,
		verb("pause", "Let nobody more in; everyone keeps their place", room.Halting(room.Paused)), resume,
		verb("sold-out", "Tell those who wait that there is none left", room.Halting(room.SoldOut)))
}

func printRoom(w io.Writer, now fleet.Room) {
	state := map[room.State]string{room.Waiting: "open", room.Paused: "PAUSED", room.SoldOut: "SOLD OUT", room.Early: "not open yet"}[now.State]
	fmt.Fprintf(w, "The waiting room is %s, at %s.\n\n", state, now.Rate)
	if now.Opens != nil {
		fmt.Fprintf(w, "Opens in\t%s\n", time.Until(*now.Opens).Round(time.Second))
	}
	fmt.Fprintf(w, "Waiting\t%d\n", now.Waiting)
	if now.State == room.Waiting {
		fmt.Fprintf(w, "Wait for a newcomer\t%s\n", time.Duration(now.WaitSeconds)*time.Second)
	}
	fmt.Fprintf(w, "Let in, last minute\t%d\nLed by\t%s\n", now.LastMinute, now.Leader)
}
