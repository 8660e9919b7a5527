"""What column names, and the words in columns, tend to mean."""

import re
from functools import lru_cache

from askance.features import schema
from askance.tables.locales import folded


def _set(text: str) -> frozenset[str]:
    return frozenset(map(folded, text.split()))


AMOUNT = _set(
    "amount amt price total gross spend betrag brutto umsatz montant importe monto importo valor "
    "bedrag belopp belop belob kwota castka osszeg summa suma tutar jumlah bruto brut сумма сума "
    "金额 金額 금액"
)
# Sums that go with the amount without being it.
PART = _set(
    "fee fees tax taxes vat discount net shipping tip tips subtotal lineitem unit commission "
    "cashback balance limit gebuhr netto saldo solde остаток 余额 残高 잔액"
)
BALANCE = _set("balance bal saldo solde kontostand остаток 余额 残高 잔액")
DEBIT = _set("debit debits withdrawal withdrawals out soll")
CREDIT = _set("credit credits deposit deposits in haben")
CURRENCY = _set("currency cur curr ccy wahrung waehrung devise moneda moeda valuta валюта")
TIME = _set(
    "time timestamp datetime date ts dt epoch at created datum zeit uhrzeit fecha hora heure "
    "дата время 日期 时间 日時 일시"
)
# Words that say only that a column is about the payment itself.
OWN = _set(
    "tx txn trans transaction event payment purchase auth order charge utc gmt de d of operation "
    "sale transaktion transaccion transacao operacion операции 交易"
)
DATE_PARTS = ("year", "month", "day")
CODE = _set(
    "mcc bin iin zip zipcode postcode postal code country state region type category cat "
    "branch channel mode sic naics plz cep blz"
)
# These come first in `pais_tarjeta`.
CODE_ABROAD = _set("pais pays paese tipo codice kod код")
CARD = _set("card cc pan tarjeta cartao carte carta karte kaart karty карта карты 卡号 カード 카드")
CUSTOMER = _set(
    "user customer cust client account acct entity payer sender buyer shopper wallet email member "
    "consumer username cliente kunde kunden klant usuario utilisateur comprador konto cuenta "
    "conta compte клиента"
)
PAYEE = _set(
    "merchant terminal payee receiver recipient seller vendor supplier store shop comercio händler"
)
ENTITY = CARD | CUSTOMER | PAYEE | _set("device ip")
# These come last in `saldo_conta` too, so they name a thing only alone or beside a word for an id.
ENTITY_ABROAD = _set(
    "cliente kunde kunden klant usuario utilisateur tarjeta cartao carte carta karte kaart konto "
    "cuenta conta compte карта карты клиента"
)
# An amount with one of these is not the one that was billed.
FOREIGN = _set("original orig foreign fx local presentment")
ID = _set(
    "id uuid guid key ref reference number num no nr hash token fingerprint pan index idx nummer "
    "numero codigo referenz referencia номер 号"
)
# A name with one of these is a measurement, whatever else it mentions: `card_age`, `email_count`.
MEASURE = (AMOUNT | BALANCE) | _set(
    "count cnt n age since days hours minutes seconds avg mean max min sum std rate ratio score "
    "distance dist length len per velocity limit delta diff duration freq income salary pop"
)
# Under any other name, debit and credit may be kinds of card.
SIDE = (OWN - {"payment"}) | _set(
    "type direction indicator ind sign side entry flag code details or tipo typ dr cr dc"
)
SALES = _set("sale purchase payment charge capture order")
LABEL = _set(
    "fraud fraudulent isfraud label labels labelled labeled chargeback chargebacks cbk dispute "
    "disputed anomaly outlier fraude frode betrug contestada contracargo"
)

_AFTERWARDS = LABEL | _set(
    "reviewed reviewer resolved resolution investigated investigation outcome verdict settled "
    "settlement updated closed reported refunded refunds captured declined decline refusal failure "
    "rejected rejection cancelled canceled fulfilled outstanding approved approval"
)
_VERDICT = _set(
    "status statut stato статус 状态 ステータス 상태 result response resp decision reason "
    "error risk radar situacao durum stav resultado resultat ergebnis motivo risiko risque riesgo "
    "κατάσταση"
)
_VERDICT_ALONE = _set("class target y flagged reasons success successful paid score rule")
_BEFORE = _set("prior previous prev past")
# What was so before the payment, or was checked on the way to deciding it.
_STANDING = _set(
    "cvc cvv cv avs ds secure address zip marital employment account customer user member kyc "
    "count attempts num last time"
)
STATES = _set(
    "ok success successful succeeded complete completed approved authorised authorized accepted "
    "captured settled paid posted cleared booked pending declined denied failed refused rejected "
    "reversed reverted refunded cancelled canceled voided aprobado aprobada rechazado rechazada "
    "aprovado aprovada recusado recusada negada gebucht abgeschlossen abgelehnt"
)
_PERSONAL = _set(
    "email mail phone mobile telephone tel street address addr ssn passport dob birth birthday "
    "birthdate iban cvv cvc password ip lat latitude lon long lng longitude surname firstname "
    "lastname fullname username cardholder agent expiry expiration exp expires cpf dni nif "
    "telefon telefono telefone"
)
_PEOPLE = _set(
    "first last full given family middle customer cust user holder payer billing shipping bill "
    "ship contact"
)
_TRAITS = _set(
    "domain country match matches result check status verified valid present type provider"
)
# German and Chinese run words together.
_STEMS = sorted(
    _set("betrag nummer numero datum wahrung waehrung saldo konto kunden karte balance status")
    | {word for word in AMOUNT | PART | TIME | CARD | OWN | ID | _VERDICT if word >= "\u3000"},
    key=len,
    reverse=True,
)
_SPLIT = re.compile(f"({'|'.join(_STEMS)})(?:n(?=num))?").split


@lru_cache(maxsize=4096)
def words(column: str) -> tuple[str, ...]:
    """Without accents, and with `Kontonummer` as two."""
    column = re.sub(r"(?<=.)#|№|\b[Nn][°º]", " no ", column)
    parts = (part for word in schema.words(column) for part in _SPLIT(folded(word)) if part)
    # `customers.id` is from a joined table, while `customers` and `n_cards` are counts.
    joined = "." in column.rstrip(".")
    return tuple(
        part[:-1] if joined and part[:-1] in ENTITY and part[-1] == "s" else part for part in parts
    )


def is_outcome(column: str) -> bool:
    """A label, another system's verdict, or anything else that is known only after the payment."""
    name = set(words(column)) - OWN - {"is", "has"}
    if name & _BEFORE:
        return False
    if name in ({"p", "value"}, {"seller", "message"}, {"auth", "code"}):
        return True
    if len(name) == 1 and name <= _VERDICT_ALONE:
        return True
    if any(word.endswith("score") for word in name) and not name & {"credit", "fico", "z"}:
        return True
    return bool(name & LABEL or (name & (_AFTERWARDS | _VERDICT) and not was_before(name)))


def was_before(name: set[str]) -> bool:
    if name & _AFTERWARDS:
        return bool(name & {"count", "attempts", "num"})
    return bool(name & _STANDING) and "risk" not in name


def date_part(column: str) -> str | None:
    name = [word for word in words(column) if word not in OWN]
    return name[0] if len(name) == 1 and name[0] in DATE_PARTS else None


def is_personal(column: str) -> bool:
    name = set(words(column))
    if name & (_TRAITS | MEASURE):
        return False
    person = "name" in name and (len(name) == 1 or bool(name & (_PEOPLE | CUSTOMER - {"account"})))
    return person or bool(name & _PERSONAL) or name in ({"first"}, {"last"})
