package mail

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/primetime-cli/primetime/internal/node/system"
	"github.com/primetime-cli/primetime/internal/nodeapi"
)

const inboxDir = nodeapi.StateDir + "/inbox"

// ServeInbox catches mail. Like a real relay, it takes none without STARTTLS and AUTH.
func ServeInbox(ctx context.Context) error {
	settings, err := system.ReadJSON[nodeapi.InboxConfig](nodeapi.InboxFile)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair([]byte(settings.Certificate), []byte(settings.Key))
	if err != nil {
		return err
	}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		return &session{node: conn.Hostname(), password: settings.Password}, nil
	}))
	server.Addr, server.Domain = settings.Listen, system.Hostname()
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.ReadTimeout, server.WriteTimeout, server.MaxMessageBytes, server.EnableSMTPUTF8 = time.Minute, time.Minute, 64<<20, true
	defer context.AfterFunc(ctx, func() { server.Close() })()
	return server.ListenAndServe()
}

type session struct {
	node, password string
	loggedIn       bool
	mail           nodeapi.CaughtMail
}

func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, _, password string) error {
		if s.loggedIn = subtle.ConstantTimeCompare([]byte(password), []byte(s.password)) == 1; !s.loggedIn {
			return smtp.ErrAuthFailed
		}
		return nil
	}), nil
}

func (s *session) Mail(from string, _ *smtp.MailOptions) error {
	if !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	s.mail = nodeapi.CaughtMail{Node: s.node, From: from}
	return nil
}

func (s *session) Rcpt(to string, _ *smtp.RcptOptions) error {
	s.mail.To = append(s.mail.To, to)
	return nil
}

func (s *session) Data(message io.Reader) (err error) {
	if s.mail.Raw, err = io.ReadAll(message); err != nil {
		return err
	}
	s.mail.Received = time.Now().UTC()
	if err := system.WriteJSON(fmt.Sprintf("%s/%d-%p.json", inboxDir, s.mail.Received.UnixNano(), s), s.mail); err != nil {
		return &smtp.SMTPError{Code: 451, Message: err.Error()} // temporary, so that Postfix keeps the mail
	}
	return nil
}

func (*session) Reset()        {}
func (*session) Logout() error { return nil }

// ReadInbox writes the caught mail, the oldest first.
func ReadInbox(_ context.Context, _ nodeapi.None, output io.Writer) error {
	files, _ := filepath.Glob(inboxDir + "/[0-9]*.json")
	for _, file := range files {
		mail, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		if _, err := output.Write(append(mail, '\n')); err != nil {
			return err
		}
	}
	return nil
}
