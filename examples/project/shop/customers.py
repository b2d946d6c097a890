from faker import Faker

# rootlast seeds Faker for each sample.
fake = Faker()


def create_customer() -> dict[str, str]:
    return {"customer": fake.name(), "city": fake.city()}


def write_review(sentence_count: int) -> str:
    return " ".join(fake.sentences(sentence_count))
