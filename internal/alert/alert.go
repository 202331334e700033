// Package alert tells people, by mail and by webhook. It goes straight to the relay, past every node's mail queue.
package alert

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/quotedprintable"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/primetime-cli/primetime/internal/nodeapi"
	"github.com/primetime-cli/primetime/internal/relay"
	"github.com/primetime-cli/primetime/internal/wait"
)

const patience = 15 * time.Second

// Send tries every channel. The alert has been delivered if any took it, whatever the error.
func Send(ctx context.Context, alert nodeapi.Alert, detours relay.Detours) (delivered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var channels []func(context.Context, nodeapi.Alert, relay.Detours) error
	if alert.Relay.Address != "" {
		channels = append(channels, byMail)
	}
	if alert.Webhook != "" {
		channels = append(channels, byWebhook)
	}
	failures, _ := wait.Map(channels, func(send func(context.Context, nodeapi.Alert, relay.Detours) error) (error, error) {
		return send(ctx, alert, detours), nil
	})
	return slices.Contains(failures, nil), errors.Join(failures...)
}

// Compose writes a plain-text mail.
func Compose(envelope nodeapi.Envelope, id, subject, body string) []byte {
	host, _ := os.Hostname()
	var message bytes.Buffer
	fmt.Fprintf(&message, "From: %s\nTo: %s\nSubject: %s\nDate: %s\nMessage-ID: <%s@%s>\nAuto-Submitted: auto-generated\n"+
		"MIME-Version: 1.0\nContent-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n",
		envelope.From, envelope.To, mime.QEncoding.Encode("utf-8", subject), time.Now().Format(time.RFC1123Z), id, host)
	encoder := quotedprintable.NewWriter(&message)
	_, _ = io.WriteString(encoder, body+"\n") // a buffer takes everything
	_ = encoder.Close()
	return message.Bytes()
}

func byMail(ctx context.Context, alert nodeapi.Alert, detours relay.Detours) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("mail by %s: %w", alert.Relay.Address, err)
		}
	}()
	conn, err := detours.Dial(ctx, "tcp", alert.Relay.Address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	trust := &tls.Config{ServerName: alert.Relay.Name}
	if len(alert.Relay.Authority) > 0 {
		trust.RootCAs = x509.NewCertPool()
		trust.RootCAs.AppendCertsFromPEM(alert.Relay.Authority)
	}
	client, err := smtp.NewClientStartTLS(conn, trust)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	if err := client.Hello(host); err != nil {
		return err
	}
	login := sasl.NewPlainClient("", alert.Relay.User, alert.Relay.Password)
	if !client.SupportsAuth(sasl.Plain) {
		login = sasl.NewLoginClient(alert.Relay.User, alert.Relay.Password)
	}
	if err := client.Auth(login); err != nil {
		return err
	}
	return client.SendMail(alert.From, []string{alert.To}, bytes.NewReader(Compose(alert.Envelope, rand.Text(), "["+alert.Fleet+"] "+alert.Subject, alert.Body)))
}

// byWebhook suits Slack and Mattermost, which read text, and Discord, which reads content.
func byWebhook(ctx context.Context, alert nodeapi.Alert, detours relay.Detours) error {
	text := fmt.Sprintf("%.1900s", "["+alert.Fleet+"] "+alert.Subject+"\n"+alert.Body)
	body, _ := json.Marshal(map[string]string{
		"fleet": alert.Fleet, "subject": alert.Subject, "body": alert.Body, "content": text,
		"text": strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text), // or Slack would take it for markup
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, alert.Webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook is not a URL") // the cause would quote it
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{DialContext: detours.Dial, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("the webhook: %w", err)
	}
	if response.Body.Close(); response.StatusCode >= http.StatusMultipleChoices {
		return errors.New("the webhook answered " + response.Status)
	}
	return nil
}
