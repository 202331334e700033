package load

import (
	"bytes"
	"cmp"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// page is what a browser would take from some HTML.
type page struct {
	assets []string
	forms  []form
	token  string // for scripts' requests
}

type form struct {
	action, method, encoding string
	fields                   url.Values
}

func parse(body []byte) (p page) {
	root, err := html.Parse(bytes.NewReader(body))
	if err != nil {
		return p
	}
	for node := range root.Descendants() {
		switch attribute := attributes(node); {
		case node.Type != html.ElementNode:
		case node.Data == "link" && strings.EqualFold(attribute["rel"], "stylesheet"):
			p.assets = append(p.assets, attribute["href"])
		case (node.Data == "script" || node.Data == "img" && attribute["loading"] != "lazy") && attribute["src"] != "":
			p.assets = append(p.assets, attribute["src"])
		case node.Data == "meta" && attribute["name"] == "csrf-token":
			p.token = attribute["content"]
		case node.Data == "form":
			p.forms = append(p.forms, form{attribute["action"], cmp.Or(strings.ToUpper(attribute["method"]), http.MethodGet), attribute["enctype"], fieldsOf(node)})
		}
	}
	return p
}

func attributes(node *html.Node) map[string]string {
	all := map[string]string{}
	for _, attribute := range node.Attr {
		all[attribute.Key] = attribute.Val
	}
	return all
}

// fieldsOf is what a form sends if nothing in it is touched.
func fieldsOf(form *html.Node) url.Values {
	fields := url.Values{}
	for node := range form.Descendants() {
		attribute := attributes(node)
		_, checked := attribute["checked"]
		_, disabled := attribute["disabled"]
		switch name, kind := attribute["name"], strings.ToLower(attribute["type"]); {
		case name == "" || disabled:
		case node.Data == "select":
			for option := range node.Descendants() {
				value, given := attributes(option)["value"]
				if !given {
					value = strings.TrimSpace(textOf(option))
				}
				if _, selected := attributes(option)["selected"]; option.Type == html.ElementNode && option.Data == "option" && (selected || !fields.Has(name)) {
					fields.Set(name, value)
				}
			}
		case node.Data == "textarea":
			fields.Add(name, textOf(node))
		case node.Data != "input" || slices.Contains([]string{"submit", "button", "image", "reset", "file"}, kind):
		case kind != "checkbox" && kind != "radio":
			fields.Add(name, attribute["value"])
		case checked:
			fields.Add(name, cmp.Or(attribute["value"], "on"))
		}
	}
	return fields
}

func textOf(node *html.Node) string {
	if node.FirstChild == nil {
		return ""
	}
	return node.FirstChild.Data
}

// encode returns the form's body and its type.
func (f form) encode() (body []byte, kind string) {
	if !strings.EqualFold(f.encoding, "multipart/form-data") {
		return []byte(f.fields.Encode()), "application/x-www-form-urlencoded"
	}
	var buffer bytes.Buffer
	parts := multipart.NewWriter(&buffer)
	for name, values := range f.fields {
		for _, value := range values {
			_ = parts.WriteField(name, value) // a buffer takes everything
		}
	}
	_ = parts.Close()
	return buffer.Bytes(), parts.FormDataContentType()
}
