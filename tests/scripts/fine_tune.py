"""Train on the digits 0 to 4, then freeze layers and adapt to 5 to 9, written as PyTorch tutorials are."""

import copy
from collections import OrderedDict

import torch
import torch.nn as nn
from sklearn.datasets import load_digits
from torch.optim import SGD, lr_scheduler

torch.manual_seed(0)
torch.backends.cudnn.benchmark = True
device = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.bn = nn.BatchNorm2d(channels)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.bn(self.conv(x))
        out += x
        return self.relu(out)


class Network(nn.Module):
    def __init__(self, num_classes):
        super().__init__()
        stem = [("conv", nn.Conv2d(1, 16, 3, padding=1)), ("relu", nn.ReLU()), ("block", Block(16))]
        self.features = nn.Sequential(OrderedDict(stem))
        self.last = Block(16)
        self.avgpool = nn.AdaptiveAvgPool2d((4, 4))
        self.fc = nn.Linear(16 * 4 * 4, num_classes)

    def forward(self, x):
        x = self.avgpool(self.last(self.features(x)))
        return self.fc(x.view(x.size(0), -1))


def make_loaders(images, labels):
    dataset = torch.utils.data.TensorDataset(images, labels)
    order = torch.randperm(len(dataset)).tolist()
    parts = {"train": order[200:], "val": order[:200]}
    return {
        phase: torch.utils.data.DataLoader(
            torch.utils.data.Subset(dataset, rows), batch_size=32, shuffle=True
        )
        for phase, rows in parts.items()
    }


def train_model(model, loaders, optimizer, num_epochs):
    criterion = nn.CrossEntropyLoss()
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, T_max=num_epochs)
    best_acc, best_weights = 0.0, None
    for _ in range(num_epochs):
        for phase in ["train", "val"]:
            model.train(phase == "train")
            running_loss, running_corrects = 0.0, 0
            for inputs, labels in loaders[phase]:
                inputs, labels = inputs.to(device, non_blocking=True), labels.to(device)
                optimizer.zero_grad()
                with torch.set_grad_enabled(phase == "train"):
                    outputs = model(inputs)
                    _, preds = torch.max(outputs, 1)
                    loss = criterion(outputs, labels)
                    if phase == "train":
                        loss.backward()
                        optimizer.step()
                running_loss += loss.item() * inputs.size(0)
                running_corrects += torch.sum(preds == labels.data)
            size = len(loaders[phase].dataset)
            epoch_acc = running_corrects.double() / size
            print(f"{phase} loss {running_loss / size:.4f} acc {epoch_acc:.4f}")
        scheduler.step()
        if epoch_acc > best_acc:
            best_acc, best_weights = epoch_acc, copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    return best_acc


digits = load_digits()
images = torch.as_tensor(digits.data / 16, dtype=torch.float32).view(-1, 1, 8, 8)
labels = torch.from_numpy(digits.target).long()
early = labels < 5

model = Network(5).to(device)
train_model(model, make_loaders(images[early], labels[early]), SGD(model.parameters(), 0.02, momentum=0.9), 2)

for param in model.parameters():
    param.requires_grad = False
model.last.requires_grad_(True)
model.fc = nn.Linear(model.fc.in_features, 5).to(device)
before = {name: param.detach().clone() for name, param in model.named_parameters()}

groups = [{"params": model.last.parameters(), "lr": 0.005}, {"params": model.fc.parameters()}]
optimizer = SGD(groups, lr=0.03, momentum=0.9, weight_decay=1e-4)
accuracy = train_model(model, make_loaders(images[~early], labels[~early] - 5), optimizer, 4)

for name, param in model.named_parameters():
    assert torch.equal(param, before[name]) == name.startswith("features"), name
print(f"accuracy {accuracy:.4f}")
