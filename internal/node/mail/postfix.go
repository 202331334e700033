// Package mail works with the node's Postfix, and catches the mail of a fleet that has no relay.
package mail

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/primetime-cli/primetime/internal/alert"
	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/wait"
)

// Submit queues a plain-text mail. It works while Postfix is stopped.
func Submit(envelope nodeapi.Envelope, subject, body string) error {
	return submit(envelope, rand.Text(), subject, body)
}

func submit(envelope nodeapi.Envelope, id, subject, body string) error {
	message := bytes.NewReader(alert.Compose(envelope, id, subject, body))
	return system.Stream(context.Background(), message, nil, "/usr/sbin/sendmail", "-i", "-f", envelope.From, "--", envelope.To)
}

// Spool counts the mail that has not left the node.
func Spool(ctx context.Context, retry bool) (spool nodeapi.MailSpool, err error) {
	if retry {
		_, _ = system.Output(ctx, "postqueue", "-f") // it fails while Postfix is stopped, which the count still shows
	}
	// Twice, because one pass can miss a message that is moving between Postfix's queues.
	for pass := 0; pass < 2 && spool.Messages == 0; pass++ {
		listing, err := system.Output(ctx, "postqueue", "-j")
		if err != nil {
			return spool, err
		}
		for line := range strings.Lines(listing) {
			var message struct {
				Recipients []struct {
					Reason string `json:"delay_reason"`
				} `json:"recipients"`
			}
			if spool.Messages++; json.Unmarshal([]byte(line), &message) == nil && len(message.Recipients) > 0 && spool.Reason == "" {
				spool.Reason = message.Recipients[0].Reason
			}
		}
	}
	return spool, nil
}

// Test sends one mail, and returns the relay's answer once it has accepted it.
func Test(ctx context.Context, envelope nodeapi.Envelope) (answer string, err error) {
	id, began := rand.Text(), time.Now()
	node := system.Hostname()
	if err := submit(envelope, id, "Primetime test from "+node, "Mail from "+node+" reaches its relay."); err != nil {
		return "", err
	}
	var queued []string
	err = wait.Until(ctx, 300*time.Millisecond, func() error {
		log, err := system.Output(ctx, "journalctl", nodeapi.AllJournals, "--output=cat", "--unit=postfix.service", fmt.Sprintf("--since=@%d", began.Unix()))
		if queued = regexp.MustCompile(`(\w+): message-id=<` + id).FindStringSubmatch(log); queued == nil {
			return errors.Join(errors.New("the node's Postfix has not picked the mail up; is it running?"), err)
		}
		outcome := regexp.MustCompile(queued[1] + `: to=.* status=(\w+) \((.*)\)`).FindStringSubmatch(log)
		if outcome == nil {
			return errors.New("the relay has not answered")
		}
		if answer = outcome[2]; outcome[1] != "sent" {
			return wait.GiveUp(fmt.Errorf("%s: %s", outcome[1], answer))
		}
		return nil
	})
	if err != nil && queued != nil { // a stuck test must not hold up the node's removal
		_, _ = system.Output(context.WithoutCancel(ctx), "postsuper", "-d", queued[1])
	}
	return answer, err
}

// Backlog counts the queue's files, and so starts no program. Deferred mail has failed at least once.
func Backlog() (waiting, deferred int) {
	const most = 100_000
	for _, queue := range []string{"maildrop", "incoming", "active", "deferred"} {
		deferred = 0
		_ = filepath.WalkDir("/var/spool/postfix/"+queue, func(_ string, entry fs.DirEntry, err error) error { // files come and go
			if err == nil && !entry.IsDir() {
				deferred++
			}
			if deferred == most {
				return fs.SkipAll
			}
			return nil
		})
		waiting += deferred
	}
	return waiting, deferred
}
