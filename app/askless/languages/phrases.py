"""The phrases that Askless itself shows to patients, in its built-in languages."""

import re

BUILTIN_LANGUAGES = ("en", "es")
PLACEHOLDER = re.compile(r"\{(\w+)\}")

# Uploaded translations are stored under these keys, so a key must not be renamed.
PHRASES: dict[str, dict[str, str]] = {
    "questionnaire": {"en": "Questionnaire", "es": "Cuestionario"},
    "part": {"en": "Part {part} of {part_count}", "es": "Parte {part} de {part_count}"},
    "progress": {
        "en": "Question {number} of at most {max_count}",
        "es": "Pregunta {number} de un máximo de {max_count}",
    },
    "instructions": {
        "en": "Choose an answer, then press Next. You may not need to answer every question.",
        "es": "Elija una respuesta y pulse Siguiente. Puede que no haga falta responder a todo.",
    },
    "decline": {"en": "Prefer not to answer", "es": "Prefiero no responder"},
    "next": {"en": "Next", "es": "Siguiente"},
    "back": {"en": "Back", "es": "Atrás"},
    "pause": {"en": "Stop and lock this device", "es": "Parar y bloquear este dispositivo"},
    "about": {"en": "About these questions", "es": "Acerca de estas preguntas"},
    "help": {"en": "Help is available", "es": "Hay ayuda disponible"},
    "choose": {"en": "Choose an answer to go on.", "es": "Elija una respuesta para continuar."},
    "stale": {
        "en": "That page was out of date, so nothing was changed. This is where you are now.",
        "es": "Esa página no estaba al día, así que no se cambió nada. Ahora está aquí.",
    },
    "late": {
        "en": "That page was out of date, but your answer is saved for your care team.",
        "es": "Esa página no estaba al día, pero su respuesta se guardó para su equipo de salud.",
    },
    "offline": {
        "en": "We could not connect. Your earlier answers are saved. Please try again.",
        "es": "No pudimos conectar. Sus respuestas anteriores están guardadas. Inténtelo de nuevo.",
    },
    "lock_warning": {
        "en": "For your privacy, this device will lock soon unless you answer.",
        "es": "Por su privacidad, este dispositivo se bloqueará pronto si no responde.",
    },
    "part_done": {"en": "This part is done", "es": "Ha terminado esta parte"},
    "part_done_advice": {
        "en": "Your answers are saved. There are some more questions.",
        "es": "Sus respuestas están guardadas. Quedan algunas preguntas más.",
    },
    "part_closed_advice": {
        "en": "There are some more questions.",
        "es": "Quedan algunas preguntas más.",
    },
    "part_closed": {"en": "This part is closed", "es": "Esta parte está cerrada"},
    "continue": {"en": "Continue", "es": "Continuar"},
    "thanks": {"en": "Thank you", "es": "Gracias"},
    "saved": {
        "en": "Your answers are saved for your care team. You can close this page.",
        "es": "Sus respuestas están guardadas para su equipo de salud. Puede cerrar esta página.",
    },
    "return_device": {
        "en": "Your answers are saved. Press Finish, then give this device back to staff.",
        "es": "Sus respuestas están guardadas. Pulse Terminar y devuelva el dispositivo.",
    },
    "finish": {"en": "Finish", "es": "Terminar"},
    "locked": {"en": "This device is locked", "es": "Este dispositivo está bloqueado"},
    "locked_advice": {
        "en": "Please give it to a member of staff. Any answers are saved.",
        "es": "Entréguelo al personal, por favor. Las respuestas están guardadas.",
    },
    "closed": {"en": "This questionnaire is closed", "es": "Este cuestionario está cerrado"},
    "closed_advice": {
        "en": "If you still need to answer it, ask your clinic for a new link.",
        "es": "Si aún necesita responderlo, pida un enlace nuevo a su clínica.",
    },
    "reopen": {"en": "Please open your link again", "es": "Abra su enlace de nuevo"},
    "reopen_advice": {
        "en": "Use the link from your clinic, in a browser that allows cookies.",
        "es": "Use el enlace de su clínica en un navegador que permita cookies.",
    },
    "error": {"en": "Something went wrong", "es": "Algo salió mal"},
    "error_advice": {
        "en": "Your earlier answers are saved. Please try again in a moment.",
        "es": "Sus respuestas anteriores están guardadas. Inténtelo de nuevo en un momento.",
    },
    # Shown wherever an answer may have been lost, because it could have been an alerting one.
    "emergency_advice": {
        "en": "If you feel unsafe, tell a member of staff or call your local emergency number now.",
        "es": "Si se siente en peligro, avise al personal o llame al número local de emergencias.",
    },
    "retry": {"en": "Try again", "es": "Reintentar"},
    # An e-mail must not reveal what the questions are about.
    "mail_title": {"en": "{site} has some questions for you", "es": "{site} tiene unas preguntas"},
    "mail_reminder_title": {
        "en": "Reminder: {site} has some questions for you",
        "es": "Recordatorio: {site} tiene unas preguntas",
    },
    "mail_text": {
        "en": "{site} asks you to answer some questions before {time}. "
        "This link is only for you, so please do not forward it.",
        "es": "{site} le pide que responda unas preguntas antes de {time}. "
        "Este enlace es solo para usted. Por favor, no lo reenvíe.",
    },
    "mail_stop": {"en": "To stop these e-mails:", "es": "Para dejar de recibir estos correos:"},
    "stop_mail": {"en": "Stop the e-mails", "es": "Dejar de recibir los correos"},
    "mail_stopped": {"en": "The e-mails have stopped", "es": "Ya no recibirá los correos"},
    "stop_mail_advice": {
        "en": "Your clinic may still ask you these questions in another way.",
        "es": "Es posible que su clínica le haga estas preguntas de otra forma.",
    },
    # It promises no monitoring of answers, and has no phone number because those differ by country.
    "default_help": {
        "en": "You do not have to face this alone. Your answers may not be read right away. "
        "If you feel unsafe or might hurt yourself, tell a member of staff now, or call your local "
        "emergency number or a crisis line.",
        "es": "No tiene que afrontar esto a solas. Es posible que nadie lea sus respuestas de "
        "inmediato. Si se siente en peligro o podría hacerse daño, avise ahora al personal o llame "
        "a su número local de emergencias o a una línea de crisis.",
    },
}
