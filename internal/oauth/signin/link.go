package signin

import (
	"net/url"

	"github.com/sentinel/sentinel/internal/account"
)

// FormatLink returns the address of the console page on which owner signs in to the server. The link
// is not a credential, and does not reveal owner.
func (s *Service) FormatLink(publicURL string, owner account.ID) string {
	return publicURL + "/#/connections?" + url.Values{"server": {s.server.Name}, "account": {s.Store.HashAccount(owner)}}.Encode()
}
