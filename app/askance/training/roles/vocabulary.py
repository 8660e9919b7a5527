"""What column names tend to mean."""

from askance.features.schema import words


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


AMOUNT = _set(
    "amount amt price total gross spend betrag brutto umsatz montant importe monto importo valor "
    "bedrag belopp kwota"
)
CURRENCY = _set("currency cur curr ccy")
TIME = _set("time timestamp datetime date ts dt epoch at created datum")
# Words that say only that a column is about the payment itself.
OWN = _set("tx txn trans transaction event payment purchase auth")
DATE_PARTS = ("year", "month", "day")
CODE = _set(
    "mcc bin iin zip zipcode postcode postal code country state region type category cat "
    "branch channel mode sic naics plz cep blz"
)
ENTITY = _set(
    "card cc pan user customer cust client account acct merchant device terminal entity payer "
    "payee sender receiver recipient seller buyer vendor supplier store shop wallet ip email"
)
# These come last in `saldo_conta` too, so they name a thing only alone or beside a word for an id.
ENTITY_ABROAD = _set(
    "cliente kunde klant usuario utilisateur tarjeta cartao cartão carte karte konto cuenta conta"
)
# An amount with one of these is not the one that was billed.
FOREIGN = _set("original orig foreign fx local presentment")
ID = _set("id uuid guid key ref reference number num no nr hash token fingerprint pan index idx")
# A name with one of these is a measurement, whatever else it mentions: `card_age`, `email_count`.
MEASURE = AMOUNT | _set(
    "count cnt n age since days hours minutes seconds avg mean max min sum std rate ratio score "
    "distance dist length len per velocity balance limit delta diff duration freq"
)

_OUTCOME = _set(
    "fraud fraudulent isfraud label labels labelled labeled chargeback chargebacks cbk dispute "
    "disputed anomaly outlier reviewed reviewer resolved resolution investigated investigation "
    "outcome verdict settled settlement updated closed reported refunded "
    "fraude frode betrug contestada contracargo"
)
_OUTCOME_ALONE = _set("class target y status flagged decision result reasons")
_PERSONAL = _set(
    "email mail phone mobile telephone tel street address addr ssn passport dob birth birthday "
    "birthdate iban cvv cvc password ip lat latitude lon long lng longitude surname firstname "
    "lastname fullname username cardholder agent expiry expiration cpf dni nif "
    "telefon telefono telefone"
)
_PEOPLE = _set(
    "first last full given family middle customer cust user holder payer billing shipping"
)
_TRAITS = _set("domain country match matches result check verified valid present type provider")


def is_outcome(column: str) -> bool:
    """A label, or anything else that is known only after the payment."""
    name = [
        word for word in words(column) if word not in ("is", "has", "tx", "transaction", "payment")
    ]
    if name in (["score"], ["p", "value"]):  # our own results
        return True
    if len(name) == 1 and name[0] in _OUTCOME_ALONE:
        return True
    return bool(_OUTCOME.intersection(name)) and not {"prior", "previous", "past"} & set(name)


def date_part(column: str) -> str | None:
    name = [word for word in words(column) if word not in OWN]
    return name[0] if len(name) == 1 and name[0] in DATE_PARTS else None


def is_personal(column: str) -> bool:
    name = set(words(column))
    if name & (_TRAITS | MEASURE):
        return False
    person = "name" in name and (len(name) == 1 or bool(name & _PEOPLE))
    return person or bool(name & _PERSONAL) or name in ({"first"}, {"last"})
