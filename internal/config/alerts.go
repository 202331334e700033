package config

import (
	"cmp"
	"net/url"
)

// Alerts says who is told when something is wrong.
type Alerts struct {
	Mail          string `json:"mail" jsonschema:"Who is mailed. By default mail.reports_to"`
	WebhookSecret string `json:"webhook_secret" jsonschema:"The variable in the secrets file that holds a URL to post to"`
}

// AlertsTo is the address that receives alerts.
func (c *Config) AlertsTo() string { return bareAddress(cmp.Or(c.Alerts.Mail, c.ReportsTo())) }

// Webhook is empty if there is none, or the fleet cannot reach it.
func (c *Config) Webhook(secrets map[string]string) string {
	if address := secrets[c.Alerts.WebhookSecret]; isWebAddress(address) && c.reaches(address) {
		return address
	}
	return ""
}

func isWebAddress(text string) bool {
	address, err := url.Parse(text)
	return err == nil && (address.Scheme == "https" || address.Scheme == "http") && address.Hostname() != ""
}

func (c *checker) alerts() {
	p := c.project
	if p.AlertsTo() == "" && p.Alerts.Mail != "" {
		c.fail("alerts.mail", "%q is not one mail address; write it like ops@example.com", p.Alerts.Mail)
	}
	switch name := p.Alerts.WebhookSecret; {
	case name == "":
	case !variable.MatchString(name):
		c.fail("alerts.webhook_secret", "is not a variable's name; put the URL in the file that app.secrets names, and its name here")
	case !isWebAddress(p.Secrets[name]):
		c.fail("alerts.webhook_secret", "%s is not a URL in the file that app.secrets names; add it, starting with https://", name)
	case p.Webhook(p.Secrets) == "":
		c.warn("alerts.webhook_secret", "a local fleet cannot reach that URL; add its host and port to provider.forward")
	}
}
