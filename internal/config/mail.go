package config

import (
	"cmp"
	"net"
	"net/mail"
	"regexp"
	"strconv"
	"strings"
)

// Mail says how the fleet's mail leaves it.
type Mail struct {
	Provider       MailProvider `json:"provider" jsonschema:"The service"`
	Host           string       `json:"host" jsonschema:"Overrides the provider's own"`
	Port           int          `json:"port" jsonschema:"Overrides the provider's own"`
	Region         string       `json:"region" jsonschema:"For ses, and eu for mailgun"`
	User           string       `json:"user" jsonschema:"The login, for the providers that need one"`
	PasswordSecret string       `json:"password_secret" jsonschema:"The variable in the secrets file that holds the relay's password or API key. By default SMTP_PASSWORD"`
	CAFile         string       `json:"ca_file" jsonschema:"A PEM file, for a relay with a private certificate. By default Debian's authorities"`
	From           string       `json:"from" jsonschema:"The sender of reports, and of mail that the app sends with no domain. By default NAME@DOMAIN"`
	ReportsTo      string       `json:"reports_to" jsonschema:"Who gets cron's output and failures. By default the sender"`
}

// MailProvider names a relay service.
type MailProvider string

// The relay services whose settings are built in, and SMTP for any other.
const (
	SendGrid MailProvider = "sendgrid"
	Mailgun  MailProvider = "mailgun"
	SES      MailProvider = "ses"
	Postmark MailProvider = "postmark"
	SMTP     MailProvider = "smtp"
)

// UnmarshalText accepts the known services.
func (p *MailProvider) UnmarshalText(text []byte) error {
	return oneOf(p, text, append(p.choices(), "")...)
}

func (MailProvider) choices() []MailProvider {
	return []MailProvider{SendGrid, Mailgun, SES, Postmark, SMTP}
}

// Relay is an SMTP server that takes STARTTLS and AUTH.
type Relay struct {
	Host     string
	Port     int
	User     string
	Password string
}

// Relay returns the configured server, and whether the fleet can reach it. Mail that cannot is caught instead.
func (c *Config) Relay(secrets map[string]string) (relay Relay, reachable bool) {
	m := c.Mail
	password := secrets[m.passwordSecret()]
	// Clouds block 25, 465 and often 587; every service here also listens on a port that they leave open.
	switch m.Provider {
	case SendGrid:
		relay = Relay{Host: "smtp.sendgrid.net", Port: 2525, User: "apikey"}
	case Mailgun:
		relay = Relay{Host: "smtp.mailgun.org", Port: 2525}
		if strings.EqualFold(m.Region, "eu") {
			relay.Host = "smtp.eu.mailgun.org"
		}
	case SES:
		relay = Relay{Host: "email-smtp." + strings.ToLower(m.Region) + ".amazonaws.com", Port: 2587}
	case Postmark:
		relay = Relay{Host: "smtp.postmarkapp.com", Port: 2525, User: password}
	default:
		if relay.Port = 587; c.Provider.blocksMail(relay.Port) {
			relay.Port = 2525
		}
	}
	relay = Relay{strings.ToLower(cmp.Or(m.Host, relay.Host)), cmp.Or(m.Port, relay.Port), cmp.Or(m.User, relay.User), password}
	return relay, relay.Host != "" && c.reachesEndpoint(net.JoinHostPort(relay.Host, strconv.Itoa(relay.Port)))
}

func (m Mail) passwordSecret() string { return cmp.Or(m.PasswordSecret, "SMTP_PASSWORD") }

// Sender is the address that the fleet's own mail comes from.
func (c *Config) Sender() string {
	return bareAddress(cmp.Or(c.Mail.From, c.Name+"@"+cmp.Or(c.Domain, c.Name+".test")))
}

// ReportsTo is the address that receives cron's output and failures.
func (c *Config) ReportsTo() string { return bareAddress(cmp.Or(c.Mail.ReportsTo, c.Sender())) }

var plainAddress = regexp.MustCompile(`^[A-Za-z0-9._%+=-]+@[A-Za-z0-9.-]+$`)

// bareAddress drops any display name. It returns "" for what is not one plain address.
func bareAddress(text string) string {
	parsed, err := mail.ParseAddress(text)
	if err != nil || !plainAddress.MatchString(parsed.Address) {
		return ""
	}
	return parsed.Address
}

// ValidAddress reports whether text is one plain mail address.
func ValidAddress(text string) bool { return text != "" && bareAddress(text) == text }

func (c *checker) mail() {
	m := c.project.Mail
	for key, address := range map[string]string{"mail.from": m.From, "mail.reports_to": m.ReportsTo} {
		if address != "" && bareAddress(address) == "" {
			c.fail(key, "%q is not one mail address; write it like ops@example.com", address)
		}
	}
	c.between("mail.port", m.Port, 0, 65535)
	switch {
	case m.Port == 465:
		c.fail("mail.port", "465 expects TLS from the first byte, and Primetime uses STARTTLS; use 587 or 2525")
	case m.Host != "" && !hostname.MatchString(strings.ToLower(m.Host)):
		c.fail("mail.host", "%q is not a host name; give the name alone, and the port as mail.port", m.Host)
	case m.Provider == SMTP && m.Host == "":
		c.fail("mail.host", "the smtp provider needs a server; add mail.host")
	case m.Provider == SES && m.Host == "" && !hostname.MatchString(strings.ToLower(m.Region)):
		c.fail("mail.region", "SES needs a region; add one such as us-east-1")
	}
	relay, reachable := c.project.Relay(c.project.Secrets)
	if !reachable {
		if c.project.Provider.Kind != Local {
			c.warn("mail", "names no provider, so the app's mail will be caught and never delivered; add mail.provider")
		}
		return
	}
	if c.project.Provider.blocksMail(relay.Port) {
		c.warn("mail.port", "%s blocks port %d unless it has agreed not to; use 2525, or 2587 for SES", c.project.Provider.Kind, relay.Port)
	}
	if relay.Password == "" || relay.Password != strings.TrimSpace(relay.Password) || strings.ContainsAny(relay.Password, "\r\n") {
		c.fail("mail.password_secret", "%s needs a password on one line with no space at either end; set %s in the file that app.secrets names",
			relay.Host, m.passwordSecret())
	} else if relay.User == "" || strings.ContainsAny(relay.User, ": \t\r\n") {
		c.fail("mail.user", "%s needs a login with no space or colon; add mail.user", relay.Host)
	}
}
