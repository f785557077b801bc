package setup

import (
	"fmt"
	"strings"

	"github.com/sentinel/sentinel/internal/config/toolserver"
	"github.com/sentinel/sentinel/internal/strictdecode"
)

// readOAuth converts the settings for a browser sign-in in entry, or returns nil if it has none.
func (t *translator) readOAuth(entry strictdecode.Value) *toolserver.OAuth {
	settings := entry.At("oauth")
	if settings.Kind() != strictdecode.Mapping {
		settings = entry.At("auth") // Cursor
	}
	if settings.Kind() != strictdecode.Mapping {
		return nil
	}
	readText := func(keys ...string) string {
		var text strictdecode.Scalar
		for _, key := range keys {
			settings.At(key).Decode(&text)
		}
		return t.translateText(string(text))
	}
	oauth := toolserver.OAuth{
		Grant: toolserver.AuthorizationCodeGrant, ClientID: readText("clientId", "CLIENT_ID"),
		ClientSecret: strictdecode.Secret(readText("clientSecret", "CLIENT_SECRET")), RedirectURL: readText("redirectUri"),
	}
	if port := readText("callbackPort"); port != "" && oauth.RedirectURL == "" { // Claude Code
		oauth.RedirectURL = fmt.Sprintf("http://localhost:%s/callback", port)
	}
	if scopes := settings.At("scopes"); scopes.Index(0).IsPresent() {
		scopes.Decode(&oauth.Scopes)
	} else if scopes.Kind() != strictdecode.List {
		oauth.Scopes = strings.Fields(readText("scope", "scopes"))
	}
	return &oauth
}

// oauthYAML is the oauth key of a generated server entry.
type oauthYAML struct {
	Grant        string         `yaml:"grant"`
	ClientID     quotedString   `yaml:"client_id,omitempty"`
	ClientSecret quotedString   `yaml:"client_secret,omitempty"`
	RedirectURL  quotedString   `yaml:"redirect_url,omitempty"`
	Scopes       []quotedString `yaml:"scopes,omitempty,flow"`
}

func newOAuthYAML(oauth *toolserver.OAuth) *oauthYAML {
	if oauth == nil {
		return nil
	}
	return &oauthYAML{oauth.Grant, quotedString(oauth.ClientID), quotedString(oauth.ClientSecret), quotedString(oauth.RedirectURL), quoteList(oauth.Scopes)}
}
