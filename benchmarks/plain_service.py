"""The peer for durable answers: FastAPI and the ORM, as in their tutorials."""

import os
from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, FastAPI
from pydantic import BaseModel
from sqlalchemy import ForeignKey, create_engine, event
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

engine = create_engine(f"sqlite:///{os.environ['PLAIN_DATABASE']}", connect_args={"timeout": 60})
app = FastAPI()


@event.listens_for(engine, "connect")
def _enable_durable_commits(connection, _record):
    connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;")


class Base(DeclarativeBase):
    pass


class Visit(Base):
    __tablename__ = "visits"
    id: Mapped[int] = mapped_column(primary_key=True)
    answer_count: Mapped[int] = mapped_column(default=0)


class Answer(Base):
    __tablename__ = "answers"
    id: Mapped[int] = mapped_column(primary_key=True)
    visit_id: Mapped[int] = mapped_column(ForeignKey("visits.id"))
    item: Mapped[str]
    value: Mapped[int]


class AnswerRequest(BaseModel):
    item: str
    value: int


def _open_session() -> Iterator[Session]:
    with Session(engine, expire_on_commit=False) as session:
        yield session


OrmSession = Annotated[Session, Depends(_open_session)]
Base.metadata.create_all(engine)


@app.post("/v1/sessions")
def create_visit(orm_session: OrmSession):
    orm_session.add(visit := Visit())
    orm_session.commit()
    return {"id": visit.id, "token": "unchecked", "item": {"id": "phq1"}}


@app.post("/v1/sessions/{visit_id}/responses")
def submit_answer(visit_id: int, request: AnswerRequest, orm_session: OrmSession):
    visit = orm_session.get(Visit, visit_id)
    visit.answer_count += 1
    orm_session.add(Answer(visit_id=visit_id, item=request.item, value=request.value))
    orm_session.commit()
    return {"id": visit_id, "item": {"id": "phq1"} if visit.answer_count < 4 else None}
